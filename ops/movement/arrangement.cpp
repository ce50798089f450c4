#include <fmt/ranges.h>
#include <sluice/ops/arrangement.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/indexing.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/movement/regions.h"

namespace sluice {
namespace {

using detail::checked_axis;
using detail::composed;
using detail::composite;
using detail::Region;
using detail::require;
using std::int64_t;

void cut(Region& region, int axis, const Slice& range) {
  const auto [first, count, step] = detail::bounds_of(range, region.shape[axis], axis);
  region.cut(axis, first, count, step);
}

Region region_of(const Shape& shape, const std::vector<Slice>& slices) {
  require(std::ssize(slices) <= shape.rank(), "got {} slices for the shape {}", slices.size(), shape);
  Region region(shape);
  for (int axis = 0; const Slice& range : slices) cut(region, axis++, range);
  return region;
}

/// Runs a composite whose options are these slices, from axis `first` on. Full slices are left out.
Array with_slices(std::string_view function, std::initializer_list<Array> operands, int first,
                  std::span<const Slice> slices, const std::function<Array()>& decompose) {
  if (!detail::records_composites()) return decompose();
  constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
  Shape axes;
  Shape starts;
  Shape stops;
  Shape steps;
  for (int axis = first - 1; const auto& [start, stop, step] : slices) {
    ++axis;
    if (!start && !stop && step == 1) continue;
    axes.push_back(axis);
    starts.push_back(start.value_or(step > 0 ? 0 : -1));
    stops.push_back(stop.value_or(step > 0 ? kEnd : -kEnd));
    steps.push_back(step);
  }
  return composite(function, operands,
                   {{"axes", axes}, {"starts", starts}, {"stops", stops}, {"steps", steps}}, decompose);
}

/// Returns consecutive regions of these sizes along an axis.
std::vector<Region> sections_of(const Shape& shape, int axis, const std::vector<int64_t>& sizes) {
  std::vector<Region> regions;
  for (int64_t first = 0; const int64_t size : sizes) {
    regions.push_back(Region(shape).cut(axis, first, size));
    first += size;
  }
  return regions;
}

/// Returns the index from which a padded position outside an axis takes its value.
int64_t source_of(int64_t place, int64_t size, PadMode mode) {
  if (mode == PadMode::edge || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
  const int64_t period = mode == PadMode::wrap ? size : 2 * (size - 1);
  const int64_t phase = ((place % period) + period) % period;
  return phase < size ? phase : period - phase;
}

Array pad_from_itself(const Array& x, int axis, PadWidth width, PadMode mode) {
  if (width.before + width.after == 0) return x;
  const int64_t size = x.shape()[axis];
  require(size > 0, "axis {} of {} is empty, so it can only be padded with a constant", axis, x.shape());
  std::vector<int64_t> sources;
  for (int64_t place = -width.before; place < size + width.after; ++place)
    sources.push_back(source_of(place, size, mode));
  return take(x, array(sources, {std::ssize(sources)}, x.device()), axis);
}

Array triangle(const Array& x, int64_t k, bool lower) {
  require(x.rank() >= 2, "needs at least two axes, but got {}", x.shape());
  const IntegerOptions indices{.device = x.device()};
  const Array columns = arange(x.shape()[-1], indices);
  Array diagonal = expand_dims(arange(x.shape()[-2], indices), 1);
  if (k != 0) diagonal = diagonal + std::clamp<int64_t>(k, INT64_MIN / 2, INT64_MAX / 2);
  return where(lower ? columns <= diagonal : columns >= diagonal, x, false);
}

}  // namespace

Array transpose(const Array& x, const std::vector<int>& axes, Where where) {
  return composed("transpose", {x}, where, [&] {
    const Shape& shape = x.shape();
    require(axes.empty() || std::ssize(axes) == x.rank(), "the axes {} do not fit the shape {}", axes, shape);
    const Region whole(shape);
    Region turned = whole;
    detail::Slots seen = 0;
    Shape order;
    for (int to = 0; to < x.rank(); ++to) {
      const int from = axes.empty() ? x.rank() - 1 - to : checked_axis(shape, axes[to]);
      require((seen & detail::slots(from)) == 0, "the axes {} list axis {} of {} twice", axes, from, shape);
      seen |= detail::slots(from);
      order.push_back(from);
      turned.shape[to] = shape[from];
      turned.strides[to] = whole.strides[from];
    }
    return composite("transpose", {x}, {{"axes", order}},
                     [&] { return detail::extract("transpose", x, {turned})[0]; });
  });
}

Array swapaxes(const Array& x, int first, int second, Where where) {
  return composed("swapaxes", {x}, where, [&] {
    std::vector<int> axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes[checked_axis(x.shape(), first)], axes[checked_axis(x.shape(), second)]);
    return transpose(x, axes);
  });
}

Array unfold(const Array& x, int axis, int64_t size, int64_t step, Where where) {
  return composed("unfold", {x}, where, [&] {
    const int along = checked_axis(x.shape(), axis);
    const int64_t length = x.shape()[along];
    require(step >= 1, "the step must be at least 1, but is {}", step);
    require(size >= 1 && size <= length, "axis {} of {} has no window of size {}", along, x.shape(), size);
    Array windows = composite("windows", {x}, {{"axis", along}, {"size", size}, {"step", step}}, [&] {
      const IntegerOptions near{.device = x.device()};
      const Array starts = arange(((length - size) / step) + 1, near) * step;
      return take(x, expand_dims(starts, 1) + arange(size, near), along);
    });
    if (along + 1 == x.rank()) return windows;
    std::vector<int> axes(windows.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::rotate(axes.begin() + along + 1, axes.begin() + along + 2, axes.end());
    return transpose(windows, axes);
  });
}

Array flip(const Array& x, int axis, Where where) {
  return composed("flip", {x}, where, [&] { return slice(x, axis, {.step = -1}); });
}

Array roll(const Array& x, int64_t shift, int axis, Where where) {
  return composed("roll", {x}, where, [&] {
    const int64_t size = std::max<int64_t>(x.shape()[detail::checked_axis(x.shape(), axis)], 1);
    // Counting from the end that the elements leave keeps an export's free axis free.
    const int64_t cut = -(shift % size);
    return concatenate({slice(x, axis, {.start = cut}), slice(x, axis, {.stop = cut})}, axis);
  });
}

Array roll(const Array& x, const std::vector<int64_t>& shifts, const std::vector<int>& axes, Where where) {
  return composed("roll", {x}, where, [&] {
    require(!axes.empty() && shifts.size() == axes.size(), "needs one axis for each shift, but got {} for {}",
            axes.size(), shifts.size());
    Array rolled = x;
    for (std::size_t i = 0; i < axes.size(); ++i) rolled = roll(rolled, shifts[i], axes[i]);
    return rolled;
  });
}

Array roll(const Array& x, int64_t shift, Where where) {
  return composed("roll", {x}, where,
                  [&] { return reshape(roll(reshape(x, {x.size()}), shift, 0), x.shape()); });
}

Array slice(const Array& x, const std::vector<Slice>& slices, Where where) {
  return composed("slice", {x}, where, [&] {
    return with_slices("slice", {x}, 0, slices,
                       [&] { return detail::extract("slice", x, {region_of(x.shape(), slices)})[0]; });
  });
}

Array slice(const Array& x, int axis, const Slice& range, Where where) {
  return composed("slice", {x}, where, [&] {
    Region region(x.shape());
    const int along = checked_axis(x.shape(), axis);
    cut(region, along, range);
    return with_slices("slice", {x}, along, {&range, 1},
                       [&] { return detail::extract("slice", x, {region})[0]; });
  });
}

Array& assign_slice(Array& target, const std::vector<Slice>& slices, const Array& values, Where where) {
  composed("assign_slice", {target, values}, where, [&] {
    const Region region = region_of(target.shape(), slices);
    require(detail::broadcasts_to(values.shape(), region.shape),
            "the values {} do not broadcast to the slice {} of {}", values.shape(), region.shape,
            target.shape());
    Array part = astype(to_device(values, target.device()), target.dtype());
    if (part.shape() != region.shape) part = broadcast_to(part, region.shape);
    with_slices("assign_slice", {target, part}, 0, slices, [&] {
      return detail::apply_into(detail::Assemble("assign_slice", target.shape(), {region}, true),
                                {part, target}, {target})[0];
    });
  });
  return target;
}

Array concatenate(const std::vector<Array>& arrays, int axis, Where where) {
  return composed("concatenate", arrays, where, [&] {
    require(!arrays.empty(), "needs at least one array");
    const Shape& first = arrays[0].shape();
    const int along = checked_axis(first, axis);
    DType dtype = arrays[0].dtype();
    std::vector<int64_t> sizes;
    for (const Array& each : arrays) {
      Shape expected = first;
      if (each.rank() == first.rank()) expected[along] = each.shape()[along];
      require(each.shape() == expected, "the shapes {} and {} differ outside axis {}", first, each.shape(),
              axis);
      sizes.push_back(expected[along]);
      dtype = promote_types(dtype, each.dtype());
    }
    Shape whole = first;
    whole[along] = std::reduce(sizes.begin(), sizes.end());
    std::vector<Array> parts;
    for (const Array& each : arrays) parts.push_back(astype(each, dtype));
    return detail::composite_of_several("concatenate", parts, {{"axis", along}}, [&] {
      return std::vector{detail::assemble("concatenate", whole, sections_of(whole, along, sizes), parts)};
    })[0];
  });
}

Array stack(const std::vector<Array>& arrays, int axis, Where where) {
  return composed("stack", arrays, where, [&] {
    std::vector<Array> parts;
    for (const Array& each : arrays) {
      require(each.shape() == arrays[0].shape(), "the shapes {} and {} differ", arrays[0].shape(),
              each.shape());
      parts.push_back(expand_dims(each, axis));
    }
    return concatenate(parts, axis);
  });
}

std::vector<Array> split_sizes(const Array& x, const std::vector<int64_t>& sizes, int axis, Where where) {
  return composed("split_sizes", {x}, where, [&] {
    const int along = checked_axis(x.shape(), axis);
    const auto fits = [&](int64_t size) { return size >= 0 && size <= x.shape()[along]; };
    require(std::ranges::all_of(sizes, fits) && std::reduce(sizes.begin(), sizes.end()) == x.shape()[along],
            "the sizes {} do not add up to axis {} of {}", sizes, axis, x.shape());
    return sizes.empty() ? std::vector<Array>()
                         : detail::composite_of_several("split", std::span(&x, 1), {{"axis", along}}, [&] {
                             return detail::extract("split", x, sections_of(x.shape(), along, sizes));
                           });
  });
}

std::vector<Array> split(const Array& x, int64_t sections, int axis, Where where) {
  return composed("split", {x}, where, [&] {
    const int64_t size = x.shape()[axis];
    require(sections > 0 && size % sections == 0, "axis {} of {} does not divide into {} equal parts", axis,
            x.shape(), sections);
    return split_sizes(x, std::vector<int64_t>(sections, size / sections), axis);
  });
}

std::vector<Array> unstack(const Array& x, int axis, Where where) {
  return composed("unstack", {x}, where, [&] {
    std::vector<Array> parts = split_sizes(x, std::vector<int64_t>(x.shape()[axis], 1), axis);
    for (Array& part : parts) part = squeeze(part, axis);
    return parts;
  });
}

Array repeat(const Array& x, int64_t count, int axis, Where where) {
  return composed("repeat", {x}, where, [&] {
    const Shape& shape = x.shape();
    const int along = checked_axis(shape, axis);
    require(count >= 0, "the count {} is negative", count);
    const int64_t outer = detail::axes_of(shape, 0, along + 1).size();
    const int64_t inner = detail::axes_of(shape, along + 1, x.rank()).size();
    const Array copies = broadcast_to(reshape(x, {outer, 1, inner}), {outer, count, inner});
    Shape result = shape;
    result[along] *= count;
    return reshape(copies, result);
  });
}

Array tile(const Array& x, const Shape& counts, Where where) {
  return composed("tile", {x}, where, [&] {
    detail::check_shape(counts);
    Array tiled = counts.size() == 1 ? copy(x) : x;
    while (tiled.rank() < counts.rank()) tiled = expand_dims(tiled, 0);
    for (int axis = -1; axis >= -counts.rank(); --axis) {
      if (counts[axis] == 1) continue;
      Shape shape = tiled.shape();
      const int along = axis + shape.rank();
      const Shape blocks{detail::axes_of(shape, 0, along).size(),
                         detail::axes_of(shape, along, shape.rank()).size()};
      const Array copies = repeat(reshape(tiled, blocks), counts[axis], 0);
      shape[axis] *= counts[axis];
      tiled = reshape(copies, shape);
    }
    return tiled;
  });
}

Array pad(const Array& x, const std::vector<PadWidth>& widths, const PadOptions& options, Where where) {
  return composed("pad", {x}, where, [&] {
    const int first = x.rank() - static_cast<int>(widths.size());
    require(first >= 0, "got {} widths for the shape {}", widths.size(), x.shape());
    Shape whole = x.shape();
    Shape fronts;
    Shape backs;
    bool folds_again = options.mode == PadMode::wrap;
    for (int axis = first; const auto& [before, after] : widths) {
      require(before >= 0 && after >= 0, "the width ({}, {}) is negative; use slice to crop", before, after);
      fronts.push_back(before);
      backs.push_back(after);
      folds_again |= options.mode == PadMode::reflect && std::max(before, after) >= whole[axis];
      whole[axis++] += before + after;
    }
    detail::check_shape(whole);
    const auto decompose = [&] {
      if (options.mode != PadMode::constant && whole != x.shape()) {
        Array padded = x;
        for (int axis = first; const PadWidth width : widths)
          padded = pad_from_itself(padded, axis++, width, options.mode);
        return padded;
      }
      Region inside(whole);
      for (int axis = first; axis < x.rank(); ++axis)
        inside.cut(axis, widths[axis - first].before, x.shape()[axis]);
      std::vector<Array> operands{x};
      if (options.value != 0) operands.push_back(full(whole, options.value, {x.dtype(), x.device()}));
      return detail::assemble("pad", whole, {inside}, operands);
    };
    if (folds_again && whole != x.shape())
      return decompose();  // other frameworks neither wrap nor reflect twice
    return composite("pad", {x},
                     {{"before", fronts},
                      {"after", backs},
                      {"mode", static_cast<int>(options.mode)},
                      {"value", options.value}},
                     decompose);
  });
}

Array tril(const Array& x, int64_t k, Where where) {
  return composed("tril", {x}, where, [&] { return triangle(x, k, true); });
}

Array triu(const Array& x, int64_t k, Where where) {
  return composed("triu", {x}, where, [&] { return triangle(x, k, false); });
}

Array diag(const Array& x, int64_t k, Where where) {
  return composed("diag", {x}, where, [&] {
    require(x.rank() == 1 || x.rank() == 2, "needs a vector or a matrix, but got {}", x.shape());
    const int64_t above = std::clamp<int64_t>(k, 0, INT32_MAX);
    const int64_t below = -std::clamp<int64_t>(k, -INT32_MAX, 0);
    if (x.rank() == 1) {
      const Array places = arange(x.size(), {.device = x.device()});
      const Array square = sluice::where(expand_dims(places, 1) == places, x, false);
      return pad(square, {{below, above}, {above, below}});
    }
    const int64_t columns = x.shape()[1];
    const int64_t count = std::max<int64_t>(std::min(x.shape()[0] - below, columns - above), 0);
    const int64_t first = count == 0 ? 0 : (below * columns) + above;
    return slice(reshape(x, {x.size()}), 0, {first, first + (count * (columns + 1)), columns + 1});
  });
}

}  // namespace sluice
