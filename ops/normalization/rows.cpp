#include "ops/normalization/rows.h"

#include <sluice/ops/activation.h>
#include <sluice/ops/arrangement.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/normalization.h>
#include <sluice/ops/reduction.h>

#include <array>

#include "ops/autograd/gradients.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/expression/formula.h"
#include "ops/reduction/reduction.h"

namespace sluice {
namespace detail {
namespace {

ReduceOptions each_row() { return {.axes = {-1}, .keepdims = true}; }

Array softmax_along(RowFunction function, const Array& x, int axis) {
  require_floats({x});
  const int from_end = checked_axis(x.shape(), axis) - x.rank();
  if (may_use_cpu_operator(x)) return apply(Rowwise(function, 0, from_end), {x});
  if (from_end != -1) return swapaxes(softmax_along(function, swapaxes(x, axis, -1), -1), axis, -1);
  if (x.dtype() != DType::float64) return apply(Rowwise(function), {x});
  // Subtract the maximum first, or the logarithm of the sum would be rounded away beside a large value.
  const Array shifted = x.size() == 0 ? x : x - max(alias_of(x), each_row());
  const Array logarithms = shifted - logsumexp(shifted, each_row());
  return function == RowFunction::softmax ? exp(logarithms) : logarithms;
}

Array standardized_doubles(const Array& rows, double epsilon) {
  const Array deviations = rows - mean(rows, each_row());
  const Array scale = maximum(max(abs(alias_of(deviations)), each_row()) * 0x1p-250, 1);  // avoids overflow
  const Array scaled = deviations / scale;
  return scaled / sqrt(mean(square(scaled), each_row()) + (epsilon / square(scale)));
}

/// Standardises each run of `length` elements to mean 0 and variance 1, then applies gamma and beta.
Array decomposed_norm(const Array& x, std::int64_t length, const Array& gamma, const Array& beta,
                      double epsilon) {
  const Array rows = reshape(x, {-1, length});
  const Array standard = x.dtype() != DType::float64
                             ? apply(Rowwise(RowFunction::standardize, epsilon), {rows})
                             : standardized_doubles(rows, epsilon);
  return (reshape(standard, x.shape()) * gamma) + beta;
}

/// The axes count from the end. Huge rows are scaled down first, so that their squares do not overflow.
Array decomposed_rms_norm(const Array& x, int axes, const Array& gamma, double epsilon) {
  ReduceOptions last{.keepdims = true};
  for (int axis = -axes; axis < 0; ++axis) last.axes.push_back(axis);
  const Array values = astype(x, promote_types(x.dtype(), DType::float32));
  if (x.size() == 0 || axes == 0) return values / sqrt(square(values) + epsilon) * gamma;
  const Array shrink =
      1 / maximum(max(abs(alias_of(values)), last) * (x.dtype() == DType::float64 ? 0x1p-250 : 0x1p-30), 1);
  const Array scaled = values * shrink;
  return scaled * (1 / sqrt(mean(square(scaled), last) + (square(shrink) * epsilon))) * gamma;
}

bool has_norm_kernel(const Array& x, const Shape& grouped, DType dtype) {
  return may_use_cpu_operator(x) ||
         (!records_composites() && dtype != DType::float64 && grouped[1] * grouped[3] == 1);
}

/// gamma and beta broadcast to x, which is (N, groups, channels, positions) under the shape `grouped`.
Array normalized(std::string_view function, const Array& x, const Shape& grouped, const Array& gamma,
                 const Array& beta, double epsilon, bool centres = true) {
  const DType dtype = require_floats({x, gamma, beta});
  require(epsilon >= 0, "epsilon must not be negative, but is {}", epsilon);
  if (x.size() == 0) return (x * gamma) + beta;
  if (!has_norm_kernel(x, grouped, dtype))
    return decomposed_norm(x, grouped[2] * grouped[3], gamma, beta, epsilon);
  const auto by_channel = [&](const Array& values) {
    return reshape(astype(values, promote_types(dtype, DType::float32)), {grouped[1], grouped[2], 1});
  };
  return reshape(apply(Normalize(function, epsilon, centres),
                       {reshape(astype(x, dtype), grouped), by_channel(gamma), by_channel(beta)}),
                 x.shape());
}

}  // namespace

std::string_view Rowwise::name() const {
  constexpr std::array kNames = {"softmax", "log_softmax", "standardize", "softmax_backward",
                                 "standardize_backward"};
  return kNames.at(static_cast<std::size_t>(function));
}

void Rowwise::describe(Attributes& attributes) const {
  if (function == RowFunction::standardize) attributes.add("epsilon", epsilon);
  if (axis != -1) attributes.add("axis", axis);
}

std::vector<TensorType> Rowwise::infer(std::span<const TensorType> inputs) const {
  std::vector types{inputs[0].with(Layout::row_major)};
  if (function == RowFunction::standardize)
    types.push_back({{inputs[0].shape[0], 1}, DType::float32, inputs[0].device});
  return types;
}

/// For higher-order derivatives this uses primitives, since the fused backward operators have no gradient.
std::vector<Array> Rowwise::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& y = backward.outputs[0];
  const ReduceOptions along{.axes = {axis}, .keepdims = true};
  if (function == RowFunction::log_softmax) {
    const auto rule = [](const Array& dy, const Array& logarithm, const Array& total) {
      return dy - (exp(logarithm) * total);
    };
    return {one_pass("log_softmax_backward", rule, g, y, sum(g, along))};
  }
  if (function == RowFunction::softmax)
    return {is_taping() ? y * (g - sum(g * y, along))
                        : apply(Rowwise(RowFunction::softmax_backward, 0, axis), {g, y})};
  const Array& scale = backward.outputs[1];
  Array total;
  if (g.defined()) {
    total = is_taping() ? (g - mean(g, each_row()) - (y * mean(g * y, each_row()))) * scale
                        : apply(Rowwise(RowFunction::standardize_backward), {g, y, scale});
  }
  if (!backward.gradients[1].defined()) return {total};
  const Array through_scale = y * (backward.gradients[1] * square(scale) / -y.shape()[-1]);
  return {total.defined() ? total + through_scale : through_scale};
}

std::vector<TensorType> Normalize::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  std::vector types{result.value_or(inputs[0]).with(Layout::row_major),
                    inputs[1].with(Shape{x[0] * x[1], 2})};
  if (sum) types.push_back(*sum);
  return types;
}

std::vector<Array> Normalize::gradient(const Backward& backward) const {
  const Array& x = backward.inputs[0];
  const Array& gamma = backward.inputs[1];
  if (!is_taping()) {
    const Array& dy = backward.gradient();
    const Array& moments = backward.outputs[1];
    std::vector<Array> gradients = apply_into(NormalizeBackward(centres), {dy, x, gamma, moments}, {});
    if (gradients.size() > 1) return gradients;
    const auto by_channel = [&](const Array& sums) { return reshape(sums, gamma.shape()); };
    gradients.push_back(backward.wants(1) ? by_channel(apply(SumOfRows(), {dy, x, moments})) : Array());
    gradients.push_back(backward.wants(2) ? by_channel(apply(SumOfRows(), {dy})) : Array());
    return gradients;
  }
  const auto decomposition = [&](std::span<const Array> operands) {
    const Array y = !centres ? decomposed_rms_norm(operands[0], 2, operands[1], epsilon) + operands[2]
                             : decomposed_norm(operands[0], x.shape()[2] * x.shape()[3], operands[1],
                                               operands[2], epsilon);
    return std::vector{astype(y, x.dtype())};
  };
  return pull_back(decomposition, std::array{x, gamma, zeros_like(gamma)}, backward.wanted,
                   backward.gradients);
}

}  // namespace detail

using detail::composed;
using detail::require;

Array softmax(const Array& x, int axis, Where where) {
  return detail::composite_call("softmax", {x}, {{"axis", axis}}, where,
                                [&] { return detail::softmax_along(detail::RowFunction::softmax, x, axis); });
}

Array log_softmax(const Array& x, int axis, Where where) {
  return detail::composite_call("log_softmax", {x}, {{"axis", axis}}, where, [&] {
    return detail::softmax_along(detail::RowFunction::log_softmax, x, axis);
  });
}

Array layer_norm(const Array& x, const Array& gamma, const Array& beta, double epsilon, Where where) {
  return composed("layer_norm", {x, gamma, beta}, where, [&] {
    const int first = x.rank() - gamma.rank();
    require(first >= 0 && gamma.shape() == detail::axes_of(x.shape(), first, x.rank()) &&
                beta.shape() == gamma.shape(),
            "gamma {} and beta {} must both be the last axes of the input {}", gamma.shape(), beta.shape(),
            x.shape());
    const Shape grouped{detail::axes_of(x.shape(), 0, first).size(), 1, gamma.size(), 1};
    return detail::composite("layer_norm", {x, gamma, beta}, {{"epsilon", epsilon}}, [&] {
      return detail::normalized("layer_norm", x, grouped, gamma, beta, epsilon);
    });
  });
}

Array group_norm(const Array& x, std::int64_t groups, const Array& gamma, const Array& beta, double epsilon,
                 Where where) {
  return detail::composite_call(
      "group_norm", {x, gamma, beta}, {{"groups", groups}, {"epsilon", epsilon}}, where, [&] {
        require(x.rank() >= 2, "needs an input (N, C, ...), but got {}", x.shape());
        const std::int64_t channels = x.shape()[1];
        require(groups > 0 && channels % groups == 0, "the channels of {} do not divide into {} groups",
                x.shape(), groups);
        require(gamma.shape() == Shape{channels} && beta.shape() == Shape{channels},
                "the input {} has {} channels, but gamma is {} and beta {}", x.shape(), channels,
                gamma.shape(), beta.shape());
        const Shape spread = detail::along_axis(channels, 1, x.rank());
        const Shape grouped{x.shape()[0], groups, channels / groups,
                            detail::axes_of(x.shape(), 2, x.rank()).size()};
        return detail::normalized("group_norm", x, grouped, reshape(gamma, spread), reshape(beta, spread),
                                  epsilon);
      });
}

Array rms_norm(const Array& x, const Array& gamma, double epsilon, Where where) {
  return composed("rms_norm", {x, gamma}, where, [&] {
    const DType dtype = detail::require_floats({x, gamma});
    const int first = x.rank() - gamma.rank();
    require(first >= 0 && gamma.shape() == detail::axes_of(x.shape(), first, x.rank()),
            "gamma {} must be the last axes of the input {}", gamma.shape(), x.shape());
    require(epsilon >= 0, "epsilon must not be negative, but is {}", epsilon);
    const Shape grouped{detail::axes_of(x.shape(), 0, first).size(), 1, gamma.size(), 1};
    if (detail::has_norm_kernel(x, grouped, dtype)) {
      return detail::normalized("rms_norm", x, grouped, gamma, zeros_like(gamma), epsilon, false);
    }
    const Array y = detail::decomposed_rms_norm(astype(x, dtype), gamma.rank(), gamma, epsilon);
    return detail::call_settings().precision == DType::float32 ? astype(y, dtype) : y;
  });
}

}  // namespace sluice
