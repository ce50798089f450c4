#include "ops/pooling/resample.h"

#include <sluice/ops.h>

#include <algorithm>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/elementwise/elementwise.h"
#include "ops/pooling/pooling.h"

namespace sluice {
namespace detail {
namespace {

using std::int64_t;

/// Gathers the ranges into a new axis after `axis`. Short ranges are padded with their last element.
struct Windows {
  Windows(const Array& x, int axis, const std::vector<IndexRange>& ranges) {
    int64_t longest = 0;
    for (const auto& [begin, end] : ranges) longest = std::max(longest, end - begin);
    std::vector<int64_t> indices;
    for (const auto& [begin, end] : ranges) {
      for (int64_t at = begin; at < begin + longest; ++at) {
        indices.push_back(std::min(at, end - 1));
        is_real.push_back(at < end ? 1 : 0);
      }
    }
    shape = {std::ssize(ranges), longest};
    values = take(x, array(indices, shape, x.device()), axis);
  }

  Array values;
  Shape shape;
  std::vector<float> is_real;
};

/// Promotes to at least float32, since 16 bits hold neither a long sum nor weights that add up to 1.
Array wide(const Array& x) { return astype(x, promote_types(x.dtype(), DType::float32)); }

Array picked(const Array& x, int axis, const std::vector<int64_t>& indices) {
  return take(x, array(indices, {std::ssize(indices)}, x.device()), axis);
}

Array adapted(const Array& x, int axis, int64_t count, bool averages) {
  const int64_t size = x.shape()[axis];
  std::vector<IndexRange> ranges;
  std::vector<double> shares;
  for (int64_t i = 0; i < count; ++i) {
    ranges.push_back({i * size / count, (((i + 1) * size) + count - 1) / count});
    shares.push_back(1 / static_cast<double>(ranges.back().end - ranges.back().begin));
  }
  return averages ? scaled(sums_of(x, axis, ranges), axis, shares) : maxima_of(x, axis, ranges);
}

Array interpolated(const Array& x, int axis, int64_t count, const ResizeOptions& options) {
  const int64_t size = x.shape()[axis];
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  if (options.mode == Interpolation::nearest) {
    std::vector<int64_t> below(count);
    for (int64_t i = 0; i < count; ++i) below[i] = i * size / count;
    return picked(x, axis, below);
  }
  std::vector<double> places(count);
  for (int64_t i = 0; i < count; ++i) {
    places[i] = options.align_corners ? ratio(i * (size - 1), std::max<int64_t>(count - 1, 1))
                                      : ratio((((2 * i) + 1) * size) - count, 2 * count);
    places[i] = std::clamp(places[i], 0.0, static_cast<double>(size - 1));
  }
  return interpolated_at(x, axis, places);
}

/// Applies `change(array, axis, size)` to each of the last axes, from the end.
template <typename Change>
Array along_last_axes(const Array& x, const Shape& sizes, Change change) {
  require(sizes.rank() > 0 && sizes.rank() <= x.rank(), "got {} sizes for the shape {}", sizes.rank(),
          x.shape());
  Array result = x;
  for (int axis = -1; axis >= -sizes.rank(); --axis) {
    require(sizes[axis] > 0 && x.shape()[axis] > 0, "cannot turn the last axes of {} into {}", x.shape(),
            sizes);
    result = change(result, axis, sizes[axis]);
  }
  return result;
}

Array adaptive_pool(const Array& x, const Shape& sizes, bool averages) {
  const DType dtype = require_floats({x});
  const auto divides = [&](int axis) {
    return sizes[axis] > 0 && x.shape()[axis] > 0 && x.shape()[axis] % sizes[axis] == 0;
  };
  if (x.rank() == 4 && sizes.rank() == 2 && divides(-1) && divides(-2)) {
    const Size2 window(static_cast<int>(x.shape()[2] / sizes[0]), static_cast<int>(x.shape()[3] / sizes[1]));
    return averages ? avg_pool2d(x, {.window = window}) : max_pool2d(x, {.window = window});
  }
  if (x.rank() == 4 && sizes.rank() == 2 && x.size() > 0 && std::min(sizes[0], sizes[1]) > 0 &&
      may_use_cpu_operator(x)) {
    const PoolWindows windows{{x.shape()[2], sizes[0], 0, 0, 0}, {x.shape()[3], sizes[1], 0, 0, 0}};
    return averages ? apply(Pool(PoolKind::average, false, windows), {x})
                    : apply(Pool(PoolKind::max, false, windows), {x, x});
  }
  return astype(along_last_axes(averages ? wide(x) : x, sizes,
                                [&](const Array& part, int axis, int64_t size) {
                                  return adapted(part, axis, size, averages);
                                }),
                dtype);
}

}  // namespace

Array maxima_of(const Array& x, int axis, const std::vector<IndexRange>& ranges) {
  const Array values = Windows(x, axis, ranges).values;
  return squeeze(take_along_axis(values, expand_dims(argmax(values, axis), axis), axis), axis);
}

Array sums_of(const Array& x, int axis, const std::vector<IndexRange>& ranges) {
  const Windows windows(x, axis, ranges);
  const Shape shape = joined({windows.shape[0]}, along_axis(windows.shape[1], 0, -axis));
  return sum(masked(windows.values, array(windows.is_real, shape, x.device())), {.axes = {axis}});
}

Array interpolated_at(const Array& x, int axis, const std::vector<double>& places) {
  std::vector<int64_t> below;
  std::vector<int64_t> above;
  std::vector<double> share_below;
  std::vector<double> share_above;
  for (const double place : places) {
    below.push_back(static_cast<int64_t>(place));
    above.push_back(static_cast<int64_t>(std::ceil(place)));
    // An exact hit takes the element twice at half weight, since a weight of 0 would turn ∞ into NaN.
    share_above.push_back(below.back() == above.back() ? 0.5 : place - std::floor(place));
    share_below.push_back(1 - share_above.back());
  }
  return scaled(picked(x, axis, below), axis, share_below) +
         scaled(picked(x, axis, above), axis, share_above);
}

Array scaled(const Array& x, int axis, const std::vector<double>& factors) {
  if (std::ranges::count(factors, 1.0) == std::ssize(factors)) return x;
  return x * astype(array(factors, along_axis(std::ssize(factors), 0, -axis), x.device()), x.dtype());
}

}  // namespace detail

Array adaptive_avg_pool(const Array& x, const Shape& sizes, Where where) {
  return detail::composed("adaptive_avg_pool", {x}, where,
                          [&] { return detail::adaptive_pool(x, sizes, true); });
}

Array adaptive_max_pool(const Array& x, const Shape& sizes, Where where) {
  return detail::composed("adaptive_max_pool", {x}, where,
                          [&] { return detail::adaptive_pool(x, sizes, false); });
}

Array resize(const Array& x, const Shape& sizes, const ResizeOptions& options, Where where) {
  const bool is_linear = options.mode == Interpolation::linear;
  return detail::composite_call(
      "resize", {x}, {{"sizes", sizes}, {"linear", is_linear}, {"align_corners", options.align_corners}},
      where, [&] {
        if (is_linear) detail::require_floats({x});
        const auto change = [&](const Array& part, int axis, std::int64_t size) {
          return detail::interpolated(part, axis, size, options);
        };
        return astype(detail::along_last_axes(is_linear ? detail::wide(x) : x, sizes, change), x.dtype());
      });
}

}  // namespace sluice
