#include "ops/reduction/reduction.h"

#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/formula.h"
#include "ops/kernel/elements.h"

namespace sluice {
namespace detail {
namespace {

Array reduce(Reduction reduction, const Array& x, const ReduceOptions& options, Where where) {
  Reduce op(reduction, 0, options.keepdims);
  checked_call(op.name(), where, [&] {
    if (options.axes.empty()) op.axes = slots(x.rank()) - 1;
    for (const int axis : options.axes) {
      const Slots bit = slots(checked_axis(x.shape(), axis));
      require((op.axes & bit) == 0, "axis {} of {} is listed twice", axis, x.shape());
      op.axes |= bit;
    }
  });
  return apply(op, {x}, where);
}

}  // namespace

Shape reduced_shape(const Shape& shape, Slots axes, bool keepdims) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = contains(axes, static_cast<std::size_t>(axis));
    if (!reduced || keepdims) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

std::string_view Reduce::name() const {
  constexpr std::array kNames = {"sum", "mean", "max", "prod"};
  return kNames.at(static_cast<std::size_t>(reduction));
}

void Reduce::describe(Attributes& attributes) const { attributes.add("axis_bits", axes); }

std::vector<TensorType> Reduce::infer(std::span<const TensorType> inputs) const {
  const Shape& shape = inputs[0].shape;
  for (int axis = 0; axis < shape.rank() && reduction == Reduction::max; ++axis) {
    require(shape[axis] > 0 || !contains(axes, static_cast<std::size_t>(axis)), "axis {} of {} is empty",
            axis, shape);
  }
  const TensorType result = inputs[0].with(reduced_shape(shape, axes, keepdims));
  return {is_floating(result.dtype) || reduction == Reduction::max ? result : result.with(DType::int64)};
}

Saved Reduce::saves(Slots /*wanted*/) const {
  if (reduction == Reduction::prod) return {.inputs = slots(0)};
  return reduction == Reduction::max ? Saved{.inputs = slots(0), .outputs = slots(0)} : Saved{};
}

std::vector<Array> Reduce::gradient(const Backward& backward) const {
  const Shape& shape = backward.input_types[0].shape;
  const Shape kept = reduced_shape(shape, axes, true);
  const Array g = reshape(backward.gradient(), kept);
  if (reduction == Reduction::max) {
    const Array& x = backward.inputs[0];
    const Array highest = reshape(backward.outputs[0], kept);
    const Array ties = sum_to(binary(BinaryFunction::at_least, x, highest), kept);
    const auto share = [](const Array& each, const Array& value, const Array& peak) {
      return binary(BinaryFunction::at_least, value, peak) * each;
    };
    return {one_pass("max_backward", share, g / ties, x, highest)};
  }
  if (reduction == Reduction::prod) {  // The gradient is the product of the others, without dividing by 0.
    const Array& x = backward.inputs[0];
    const Array is_zero = astype(x == 0, x.dtype());
    const Array factors = x + is_zero;
    const Array others = apply(Reduce(reduction, axes, true), {factors}) / factors;
    const Array other_zeros = sum_to(is_zero, kept) - is_zero;
    const Array slopes = masked(g * others, 1 - other_zeros);
    if (!is_taping()) return {slopes};
    // If exactly one other element is zero, the gradient is 0 but its derivative by that element is not.
    const Array zeros = masked(x, is_zero);
    const Array lone_zero = sum_to(zeros, kept) - zeros;
    return {slopes + (masked(g * others, other_zeros == 1) * lone_zero)};
  }
  const bool divides = reduction == Reduction::mean && shape.size() > 0;
  return {broadcast_to(divides ? g / (shape.size() / kept.size()) : g, shape)};
}

void Argmax::describe(Attributes& attributes) const { attributes.add("axis", axis); }

std::vector<TensorType> Argmax::infer(std::span<const TensorType> inputs) const {
  const Shape& shape = inputs[0].shape;
  require(shape[axis] > 0, "axis {} of {} is empty", axis, shape);
  return {
      {.shape = reduced_shape(shape, slots(axis), false), .dtype = DType::int64, .device = inputs[0].device}};
}

std::vector<TensorType> SumsOfSquares::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  return {inputs[0].with(Shape{std::ssize(inputs)}).with(DType::float32)};
}

Array bias_gradient(const Array& rows) {
  const bool has_kernel =
      rows.device().is_gpu() && fits_float(rows.dtype()) && rows.size() > 0 && !is_taping();
  return has_kernel ? astype(apply(SumOfRows(), {rows}), rows.dtype()) : sum(rows, {.axes = {0}});
}

Array sum_to(const Array& gradient, const Shape& shape) {
  const Shape& from = gradient.shape();
  if (from == shape) return gradient;
  Slots axes = 0;
  for (int axis = -from.rank(); axis < 0; ++axis) {
    const std::int64_t wanted = -axis > shape.rank() ? 1 : shape[axis];
    if (wanted != from[axis]) axes |= slots(axis + from.rank());
  }
  return reshape(axes == 0 ? gradient : apply(Reduce(Reduction::sum, axes, true), {gradient}), shape);
}

}  // namespace detail

Array sum(const Array& x, const ReduceOptions& options, Where where) {
  return detail::reduce(detail::Reduction::sum, x, options, where);
}

Array prod(const Array& x, const ReduceOptions& options, Where where) {
  return detail::reduce(detail::Reduction::prod, x, options, where);
}

Array mean(const Array& x, const ReduceOptions& options, Where where) {
  const bool converts = x.defined() && !is_floating(x.dtype());
  return detail::reduce(detail::Reduction::mean, converts ? astype(x, DType::float32, where) : x, options,
                        where);
}

Array max(const Array& x, const ReduceOptions& options, Where where) {
  return detail::reduce(detail::Reduction::max, x, options, where);
}

Array argmax(const Array& x, int axis, Where where) {
  const int along =
      detail::checked_call("argmax", where, [&] { return detail::checked_axis(x.shape(), axis); });
  return detail::apply(detail::Argmax(along), {x}, where);
}

}  // namespace sluice
