#include "ops/pooling/pooling.h"

#include <sluice/ops/pooling.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

void require_images(const Shape& x) {
  require(x.rank() == 4 && x[2] > 0 && x[3] > 0, "needs images (N, C, H, W), but got {}", x);
}

PoolAxis axis_windows(const Shape& x, int axis, std::int64_t window, std::int64_t stride,
                      std::int64_t padding) {
  require(window > 0 && stride > 0, "the window and the stride must be positive, but are {} and {}", window,
          stride);
  require(padding >= 0 && padding < window,
          "the padding must be from 0 to less than the window of {}, but is {}", window, padding);
  const std::int64_t spare = x[axis] + (2 * padding) - window;
  require(spare >= 0, "a window of {} is larger than the input {} with padding {}", window, x, padding);
  return {.input = x[axis],
          .output = (spare / stride) + 1,
          .window = window,
          .stride = stride,
          .padding = padding};
}

PoolWindows pool_windows(std::string_view name, const Array& x, const Pool2dOptions& options, Where where) {
  return checked_call(name, where, [&] {
    require_images(x.shape());
    const Size2 stride = options.stride.value_or(options.window);
    return PoolWindows{
        .rows = axis_windows(x.shape(), 2, options.window.height, stride.height, options.padding.height),
        .columns = axis_windows(x.shape(), 3, options.window.width, stride.width, options.padding.width)};
  });
}

}  // namespace

std::string_view Pool::name() const {
  if (kind == PoolKind::max) return backward ? "max_pool2d_backward" : "max_pool2d";
  return backward ? "avg_pool2d_backward" : "avg_pool2d";
}

void Pool::describe(Attributes& attributes) const {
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

}  // namespace detail

using detail::Pool;
using detail::PoolKind;

Array max_pool2d(const Array& x, const Pool2dOptions& options, Where where) {
  const detail::PoolWindows windows = detail::pool_windows("max_pool2d", x, options, where);
  return detail::apply(Pool(PoolKind::max, false, windows), {x, x}, where);
}

Array avg_pool2d(const Array& x, const Pool2dOptions& options, Where where) {
  const detail::PoolWindows windows = detail::pool_windows("avg_pool2d", x, options, where);
  return detail::apply(Pool(PoolKind::average, false, windows), {x}, where);
}

Array global_avg_pool2d(const Array& x, Where where) {
  const detail::PoolWindows windows = detail::checked_call("global_avg_pool2d", where, [&] {
    const Shape& shape = x.shape();
    detail::require_images(shape);
    return detail::PoolWindows{.rows = detail::axis_windows(shape, 2, shape[2], 1, 0),
                               .columns = detail::axis_windows(shape, 3, shape[3], 1, 0)};
  });
  return detail::apply(Pool(PoolKind::average, false, windows), {x}, where);
}

}  // namespace sluice
