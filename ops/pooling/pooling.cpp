#include "ops/pooling/pooling.h"

#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/pooling.h>

#include <algorithm>
#include <array>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/pooling/per_axis.h"
#include "ops/pooling/resample.h"

namespace sluice::detail {

std::string_view Pool::name() const {
  if (kind == PoolKind::max) return backward ? "max_pool2d_backward" : "max_pool2d";
  return backward ? "avg_pool2d_backward" : "avg_pool2d";
}

void Pool::describe(Attributes& attributes) const {
  if (windows.rows.is_adaptive()) {
    attributes.add("adaptive_height",
                   static_cast<double>(backward ? windows.rows.input : windows.rows.output));
    return attributes.add("adaptive_width",
                          static_cast<double>(backward ? windows.columns.input : windows.columns.output));
  }
  attributes.add("window_height", static_cast<double>(windows.rows.window));
  attributes.add("window_width", static_cast<double>(windows.columns.window));
  attributes.add("stride_height", static_cast<double>(windows.rows.stride));
  attributes.add("stride_width", static_cast<double>(windows.columns.stride));
  attributes.add("padding_height", static_cast<double>(windows.rows.padding));
  attributes.add("padding_width", static_cast<double>(windows.columns.padding));
}

std::vector<TensorType> Pool::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  Shape shape = inputs[0].shape;
  shape[2] = backward ? windows.rows.input : windows.rows.output;
  shape[3] = backward ? windows.columns.input : windows.columns.output;
  return {inputs[0].with(shape)};
}

Saved Pool::saves(Slots /*wanted*/) const { return {.inputs = kind == PoolKind::max ? slots(1) : 0}; }

std::vector<Array> Pool::gradient(const Backward& call) const {
  const Pool reverse(kind, !backward, windows);
  if (kind == PoolKind::average) return {apply(reverse, {call.gradient()})};
  return {apply(reverse, {call.gradient(), call.inputs[1]}), {}};
}

}  // namespace sluice::detail

namespace sluice {
namespace {

// All public pooling functions lower to the 2-D operator. A 1-D input becomes an image one pixel high, and a
// 3-D input is pooled plane by plane and then in depth.

using detail::PoolAxis;
using detail::PoolKind;
using detail::require;
using std::int64_t;

/// Returns windows of size 1, which leave an axis unchanged.
PoolAxis unpooled(int64_t size) {
  return {.input = size, .output = size, .window = 1, .stride = 1, .padding = 0};
}

void require_axes(const Shape& x, std::size_t axes) {
  constexpr std::array kNames = {"lines (N, C, L)", "images (N, C, H, W)", "volumes (N, C, D, H, W)"};
  require(x.rank() == static_cast<int>(axes) + 2 && detail::axes_of(x, 2, x.rank()).size() > 0,
          "needs {}, but got {}", kNames.at(axes - 1), x);
}

PoolAxis axis_windows(const Shape& x, int axis, int64_t window, int64_t stride, int64_t padding,
                      bool ceil_mode) {
  require(window > 0 && stride > 0, "the window and the stride must be positive, but are {} and {}", window,
          stride);
  require(padding >= 0 && padding < window,
          "the padding must be from 0 to less than the window of {}, but is {}", window, padding);
  const int64_t spare = x[axis] + (2 * padding) - window + (ceil_mode ? stride - 1 : 0);
  require(spare >= 0, "a window of {} is larger than the input {} with padding {}", window, x, padding);
  const int64_t most = ((x[axis] + padding - 1) / stride) + 1;
  return {.input = x[axis],
          .output = std::min((spare / stride) + 1, most),
          .window = window,
          .stride = stride,
          .padding = padding};
}

/// Returns the factors that turn averages over whole windows into averages over the elements that count.
std::vector<double> corrections(const PoolAxis& axis, bool count_padding) {
  std::vector<double> factors;
  for (int64_t i = 0; i < axis.output; ++i) {
    const auto [begin, end] = axis.elements_of(i);
    const int64_t with_padding = std::min(axis.window, axis.input + (2 * axis.padding) - (i * axis.stride));
    factors.push_back(static_cast<double>(axis.window) /
                      static_cast<double>(count_padding ? with_padding : end - begin));
  }
  return factors;
}

/// Pools one axis with primitive operators for float64, which a GPU's kernel does not support.
Array pool_plainly(PoolKind kind, const Array& x, int axis, const PoolAxis& windows) {
  std::vector<detail::IndexRange> ranges;
  for (int64_t i = 0; i < windows.output; ++i) ranges.push_back(windows.elements_of(i));
  return kind == PoolKind::max ? maxima_of(x, axis, ranges) : sums_of(x, axis, ranges) / windows.window;
}

Array pool_images(PoolKind kind, const Array& x, const detail::PoolWindows& windows, bool count_padding) {
  const detail::Pool op(kind, false, windows);
  Array y;
  if (x.dtype() == DType::float64 && !detail::may_use_cpu_operator(x)) {
    y = pool_plainly(kind, pool_plainly(kind, x, -1, windows.columns), -2, windows.rows);
  } else {
    y = kind == PoolKind::max ? detail::apply(op, {x, x}) : detail::apply(op, {x});
  }
  if (kind == PoolKind::max) return y;
  return detail::scaled(detail::scaled(y, -1, corrections(windows.columns, count_padding)), -2,
                        corrections(windows.rows, count_padding));
}

template <typename Size>
Array pool(std::string_view name, PoolKind kind, const Array& x, const PoolOptions<Size>& options,
           Where where) {
  const Shape window = detail::per_axis(options.window);
  const Shape stride = detail::per_axis(options.stride.value_or(options.window));
  const Shape padding = detail::per_axis(options.padding);
  const auto decompose = [&] {
    const Shape& in = x.shape();
    require_axes(in, window.rank());
    const auto along = [&](int axis) {
      return axis_windows(in, axis + 2, window[axis], stride[axis], padding[axis], options.ceil_mode);
    };
    const auto pooled = [&](const Array& images, const PoolAxis& rows, const PoolAxis& columns) {
      return pool_images(kind, images, {rows, columns}, options.count_padding);
    };
    if (x.rank() == 3) return squeeze(pooled(expand_dims(x, 2), unpooled(1), along(0)), 2);
    if (x.rank() == 4) return pooled(x, along(0), along(1));
    const Array planes = pooled(reshape(x, {in[0] * in[1], in[2], in[3], in[4]}), along(1), along(2));
    const Shape& plane = planes.shape();
    const int64_t area = plane[2] * plane[3];
    const Array y = pooled(reshape(planes, {in[0], in[1], in[2], area}), along(0), unpooled(area));
    return reshape(y, {in[0], in[1], y.shape()[2], plane[2], plane[3]});
  };
  return detail::composed(name, {x}, where, [&] {
    return detail::composite(kind == PoolKind::max ? "max_pool" : "avg_pool", {x},
                             {{"window", window},
                              {"stride", stride},
                              {"padding", padding},
                              {"ceil_mode", options.ceil_mode},
                              {"count_padding", options.count_padding}},
                             decompose);
  });
}

}  // namespace

Array max_pool1d(const Array& x, const Pool1dOptions& options, Where where) {
  return pool("max_pool1d", PoolKind::max, x, options, where);
}

Array max_pool2d(const Array& x, const Pool2dOptions& options, Where where) {
  return pool("max_pool2d", PoolKind::max, x, options, where);
}

Array max_pool3d(const Array& x, const Pool3dOptions& options, Where where) {
  return pool("max_pool3d", PoolKind::max, x, options, where);
}

Array avg_pool1d(const Array& x, const Pool1dOptions& options, Where where) {
  return pool("avg_pool1d", PoolKind::average, x, options, where);
}

Array avg_pool2d(const Array& x, const Pool2dOptions& options, Where where) {
  return pool("avg_pool2d", PoolKind::average, x, options, where);
}

Array avg_pool3d(const Array& x, const Pool3dOptions& options, Where where) {
  return pool("avg_pool3d", PoolKind::average, x, options, where);
}

Array global_avg_pool2d(const Array& x, Where where) {
  return detail::composed("global_avg_pool2d", {x}, where, [&] {
    const Shape& in = x.shape();
    require_axes(in, 2);
    const detail::PoolWindows whole{axis_windows(in, 2, in[2], 1, 0, false),
                                    axis_windows(in, 3, in[3], 1, 0, false)};
    return detail::composite("global_avg_pool", {x}, {},
                             [&] { return pool_images(PoolKind::average, x, whole, true); });
  });
}

}  // namespace sluice
