#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ops/reference/indices.h"

namespace sluice::reference {
namespace {

using std::int64_t;

int from_start(int axis, int rank) { return axis < 0 ? axis + rank : axis; }
int64_t wrapped(double index, int64_t size) { return std::llround(index) + (index < 0 ? size : 0); }

Tensor counting(const Shape& shape) {
  Tensor result(shape);
  std::iota(result.values.begin(), result.values.end(), 0.0);
  return result;
}

/// Index i of the axis becomes what `source(i)` was.
template <typename Source>
Tensor remapped(const Tensor& x, int axis, int64_t size, Source source) {
  return generate(with(x.shape, axis, size),
                  [&](const Index& index) { return at(x, with(index, axis, source(index[axis]))); });
}

Tensor scattered(Tensor x, const Tensor& indices, const Tensor& values, int axis, bool adds) {
  const Shape shape = with(x.shape, axis, indices.shape[axis]);
  const Tensor places = broadcast_to(indices, shape);
  const Tensor spread = broadcast_to(values, shape);
  for_each_index(shape, [&](const Index& index) {
    double& target = at(x, with(index, axis, wrapped(at(places, index), x.shape[axis])));
    target = (adds ? target : 0) + at(spread, index);
  });
  return x;
}

}  // namespace

Tensor expand_dims(const Tensor& x, int axis) {
  const int place = from_start(axis, x.shape.rank() + 1);
  return reshape(x, part_of(x.shape, 0, place) + Shape{1} + part_of(x.shape, place, x.shape.rank()));
}
Tensor squeeze(const Tensor& x, int axis) { return take(x, 0, axis); }

Tensor transpose(const Tensor& x, const std::vector<int>& axes) {
  const int rank = x.shape.rank();
  const auto source = [&](int axis) { return axes.empty() ? rank - 1 - axis : axes[axis]; };
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(x.shape[source(axis)]);
  return generate(shape, [&](const Index& index) {
    Index from = index;
    for (int axis = 0; axis < rank; ++axis) from[source(axis)] = index[axis];
    return at(x, from);
  });
}

Tensor swapaxes(const Tensor& x, int first, int second) {
  const auto swapped = [&](const Shape& sizes) {
    return with(with(sizes, first, sizes[second]), second, sizes[first]);
  };
  return generate(swapped(x.shape), [&](const Index& index) { return at(x, swapped(index)); });
}

Tensor flip(const Tensor& x, int axis) {
  return remapped(x, axis, x.shape[axis], [&](int64_t i) { return x.shape[axis] - 1 - i; });
}

Tensor slice(const Tensor& x, int axis, const Slice& range) {
  const int64_t size = x.shape[axis];
  const bool rises = range.step > 0;
  const auto counted = [&](int64_t bound) { return bound < 0 ? bound + size : bound; };
  const int64_t start = range.start ? counted(*range.start) : rises ? 0 : size - 1;
  const int64_t stop = range.stop ? counted(*range.stop) : rises ? size : -1;
  std::vector<int64_t> kept;
  for (int64_t i = rises ? std::max<int64_t>(start, 0) : std::min(start, size - 1);
       i >= 0 && i < size && (rises ? i < stop : i > stop); i += range.step)
    kept.push_back(i);
  return remapped(x, axis, std::ssize(kept), [&](int64_t i) { return kept[i]; });
}

Tensor slice(const Tensor& x, const std::vector<Slice>& slices) {
  Tensor result = x;
  for (int axis = 0; const Slice& range : slices) result = slice(result, axis++, range);
  return result;
}

Tensor& assign_slice(Tensor& target, const std::vector<Slice>& slices, const Tensor& values) {
  const Tensor places = slice(counting(target.shape), slices);
  const Tensor spread = broadcast_to(values, places.shape);
  for (std::size_t i = 0; i < places.values.size(); ++i)
    target.values[std::llround(places.values[i])] = spread.values[i];
  return target;
}

Tensor concatenate(const Tensors& parts, int axis) {
  int64_t size = 0;
  for (const Tensor& part : parts) size += part.shape[axis];
  return generate(with(parts[0].shape, axis, size), [&](Index index) {
    auto part = parts.begin();
    for (; index[axis] >= part->shape[axis]; ++part) index[axis] -= part->shape[axis];
    return at(*part, index);
  });
}

Tensor stack(const Tensors& parts, int axis) {
  Tensors expanded;
  for (const Tensor& part : parts) expanded.push_back(expand_dims(part, axis));
  return concatenate(expanded, axis);
}

Tensors split_sizes(const Tensor& x, const std::vector<int64_t>& sizes, int axis) {
  Tensors parts;
  for (int64_t first = 0; const int64_t size : sizes) {
    parts.push_back(slice(x, axis, {first, first + size}));
    first += size;
  }
  return parts;
}

Tensors split(const Tensor& x, int64_t sections, int axis) {
  return split_sizes(x, std::vector(sections, x.shape[axis] / sections), axis);
}

Tensors unstack(const Tensor& x, int axis) {
  Tensors parts;
  for (int i = 0; i < x.shape[axis]; ++i) parts.push_back(take(x, i, axis));
  return parts;
}

Tensor tile(const Tensor& x, const Shape& counts) {
  Tensor result = x;
  for (int axis = -1; axis >= -counts.rank(); --axis) {
    if (-axis > result.shape.rank()) result = expand_dims(result, 0);
    result = concatenate(Tensors(counts[axis], result), axis);
  }
  return result;
}

Tensor repeat(const Tensor& x, int64_t count, int axis) {
  return remapped(x, axis, x.shape[axis] * count, [&](int64_t i) { return i / count; });
}

Tensor unfold(const Tensor& x, int axis, int64_t size, int64_t step) {
  const int64_t count = ((x.shape[axis] - size) / step) + 1;
  Tensors columns;
  for (int64_t place = 0; place < size; ++place)
    columns.push_back(remapped(x, axis, count, [&](int64_t i) { return (i * step) + place; }));
  return stack(columns, -1);
}

Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  Tensor result = x;
  for (int axis = -static_cast<int>(widths.size()); const PadWidth& width : widths) {
    const int64_t size = x.shape[axis];
    result = generate(with(result.shape, axis, width.before + size + width.after), [&](const Index& index) {
      int64_t i = index[axis] - width.before;
      while (i < 0 || i >= size) {
        if (options.mode == PadMode::constant) return options.value;
        if (options.mode == PadMode::edge || size == 1)
          i = i < 0 ? 0 : size - 1;
        else if (options.mode == PadMode::wrap)
          i += i < 0 ? size : -size;
        else
          i = i < 0 ? -i : (2 * (size - 1)) - i;
      }
      return at(result, with(index, axis, i));
    });
    ++axis;
  }
  return result;
}

Tensor tril(const Tensor& x, int64_t k) {
  return generate(x.shape, [&](const Index& index) { return index[-1] - index[-2] <= k ? at(x, index) : 0; });
}
Tensor triu(const Tensor& x, int64_t k) { return x - tril(x, k - 1); }

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  const int along = from_start(axis, x.shape.rank());
  const Tensor picked = remapped(x, axis, indices.shape.size(),
                                 [&](int64_t i) { return wrapped(indices.values[i], x.shape[axis]); });
  return reshape(picked,
                 part_of(x.shape, 0, along) + indices.shape + part_of(x.shape, along + 1, x.shape.rank()));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  const Tensor places = indices + Tensor(with(x.shape, axis, 1));
  const Tensor table = broadcast_to(x, with(places.shape, axis, x.shape[axis]));
  return generate(places.shape, [&](const Index& index) {
    return at(table, with(index, axis, wrapped(at(places, index), x.shape[axis])));
  });
}

Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values, int axis) {
  return scattered(x, indices, values, axis, false);
}
Tensor add_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values, int axis) {
  return scattered(x, indices, values, axis, true);
}

Tensor scatter_reduce(const Tensor& x, const Tensor& indices, const Tensor& values, int axis,
                      ScatterReduction reduction, const ScatterOptions& options) {
  const Shape shape = with(x.shape, axis, indices.shape[axis]);
  const Tensor places = broadcast_to(indices, shape);
  const Tensor spread = broadcast_to(values, shape);
  Tensor result = x;
  Tensor counts = full_like(x, options.include_self ? 1 : 0);
  for_each_index(shape, [&](const Index& index) {
    const Index place = with(index, axis, wrapped(at(places, index), x.shape[axis]));
    const double value = at(spread, index);
    double& held = at(result, place);
    if (++at(counts, place) == 1 || std::isnan(value))
      held = value;
    else if (reduction == ScatterReduction::max || reduction == ScatterReduction::min)
      held = reduction == ScatterReduction::max ? std::max(held, value) : std::min(held, value);
    else
      held += value;
  });
  return reduction == ScatterReduction::mean ? result / maximum(counts, 1) : result;
}

Tensor index_reduce(const Tensor& x, const Tensor& indices, const Tensor& values, int axis,
                    ScatterReduction reduction, const ScatterOptions& options) {
  Tensor column = indices;
  for (int each = 0; each < x.shape.rank(); ++each) {
    if (each != axis) column = expand_dims(column, each);
  }
  return scatter_reduce(x, column, values, axis, reduction, options);
}

Tensor segment_sum(const Tensor& values, const Tensor& segments, int64_t count) {
  return index_reduce(Tensor(with(values.shape, 0, count)), segments, values, 0, ScatterReduction::sum);
}
Tensor segment_mean(const Tensor& values, const Tensor& segments, int64_t count) {
  return segment_sum(values, segments, count) /
         maximum(segment_sum(full_like(values, 1), segments, count), 1);
}
Tensor segment_max(const Tensor& values, const Tensor& segments, int64_t count) {
  return index_reduce(Tensor(with(values.shape, 0, count)), segments, values, 0, ScatterReduction::max,
                      {false});
}

Tensor one_hot(const Tensor& indices, int64_t classes) {
  return expand_dims(indices, -1) == counting({classes});
}

Tensor cumsum(const Tensor& x, int axis) {
  Tensor totals = x;
  for_each_index(x.shape, [&](const Index& index) {
    if (index[axis] > 0) at(totals, index) += at(totals, with(index, axis, index[axis] - 1));
  });
  return totals;
}

Tensor argsort(const Tensor& x, const SortOptions& options) {
  const int axis = options.axis;
  Tensor result(x.shape);
  for_each_index(with(x.shape, axis, 1), [&](const Index& line) {
    const auto key = [&](int64_t i) {
      const double value = at(x, with(line, axis, i));
      return std::pair(std::isnan(value), std::isnan(value) ? 0 : value);
    };
    std::vector<int64_t> order(x.shape[axis]);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, [&](int64_t i, int64_t j) { return options.descending ? key(j) < key(i) : key(i) < key(j); });
    for (int64_t i = 0; const int64_t source : order)
      at(result, with(line, axis, i++)) = static_cast<double>(source);
  });
  return result;
}

Tensor sort(const Tensor& x, const SortOptions& options) {
  return take_along_axis(x, argsort(x, options), options.axis);
}

TopK topk(const Tensor& x, int64_t k, const TopKOptions& options) {
  const Tensor indices = slice(argsort(x, {options.axis, options.largest}), options.axis, {0, k});
  return {take_along_axis(x, indices, options.axis), indices};
}

Tensor roll(const Tensor& x, int64_t shift, int axis) {
  const int64_t size = x.shape[axis];
  return remapped(x, axis, size, [&](int64_t i) { return (((i - shift) % size) + size) % size; });
}

Tensor diag(const Tensor& x, int64_t k) {
  if (x.shape.rank() == 1) {
    const int64_t size = x.shape[0] + std::abs(k);
    return generate({size, size},
                    [&](const Index& i) { return i[1] - i[0] == k ? x.values[std::min(i[0], i[1])] : 0; });
  }
  std::vector<double> found;
  for_each_index(x.shape, [&](const Index& i) {
    if (i[1] - i[0] == k) found.push_back(at(x, i));
  });
  return generate({std::ssize(found)}, [&](const Index& i) { return found[i[0]]; });
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options) {
  const auto less = [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  return generate(values.shape, [&](const Index& i) {
    const auto place = options.right ? std::ranges::upper_bound(sorted.values, at(values, i), less)
                                     : std::ranges::lower_bound(sorted.values, at(values, i), less);
    return static_cast<double>(place - sorted.values.begin());
  });
}

Tensor einsum(std::string_view equation, const Tensors& operands) {
  std::vector<std::string> terms(1);
  for (const char letter : equation) {
    if (letter == ',' || letter == '>') terms.emplace_back();
    if (std::isalpha(letter) != 0) terms.back() += letter;
  }
  std::string letters;
  Shape sizes;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (int axis = 0; const char letter : terms[i]) {
      if (letters.find(letter) == std::string::npos) {
        letters += letter;
        sizes.push_back(operands[i].shape[axis]);
      }
      ++axis;
    }
  }
  const auto part = [&](const Index& all, const std::string& term) {
    Index own;
    for (const char letter : term) own.push_back(all[static_cast<int>(letters.find(letter))]);
    return own;
  };
  Tensor result(part(sizes, terms.back()));
  for_each_index(sizes, [&](const Index& all) {
    double product = 1;
    for (std::size_t i = 0; i < operands.size(); ++i) product *= at(operands[i], part(all, terms[i]));
    at(result, part(all, terms.back())) += product;
  });
  return result;
}

}  // namespace sluice::reference
