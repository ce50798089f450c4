// This file defines the type inference and the gradients of the binary operators.
#include <sluice/ops/movement.h>

#include <array>
#include <cmath>

#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

using enum BinaryFunction;

std::string_view name_of(BinaryFunction function) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"add", "subtract", "multiply", "divide", "maximum", "minimum", "at_least", "relu_backward", "power",
       "floor_divide", "remainder", "arctan2", "equal", "not_equal", "less", "less_equal", "greater",
       "greater_equal"});
  return kNames.at(static_cast<std::size_t>(function));
}

Slots differentiable_operands(BinaryFunction function) {
  if (compares(function) || function == at_least) return 0;
  return function == relu_backward ? slots(0) : slots(0, 1);
}

TensorType result_of(BinaryFunction function, const Shape& shape, DType dtype, Device device) {
  require(function != subtract || dtype != DType::boolean, "cannot subtract the booleans {}; use logical_xor",
          shape);
  return {shape, compares(function) ? DType::boolean : dtype, device};
}

/// Returns the operands that are needed to compute the gradient of a (if `of_a`) or of b.
Slots read_for(BinaryFunction function, bool of_a) {
  if (function == add || function == subtract || function == floor_divide || (function == remainder && of_a))
    return 0;
  if (function == multiply) return slots(of_a ? 1 : 0);
  return of_a && (function == divide || function == relu_backward) ? slots(1) : slots(0, 1);
}

/// `Base` and `Exponent` are arrays or doubles.
template <typename Base, typename Exponent>
Array power_gradient(bool of_base, const Array& g, const Base& a, const Exponent& b) {
  // The general rules would give 0·∞ where the power is constant.
  if constexpr (std::is_same_v<Base, double>) {
    return g * sluice::power(a, b) * (a == 0 ? 0 : std::log(a));
  } else if constexpr (std::is_same_v<Exponent, double>) {
    return b == 0 ? Array() : g * b * sluice::power(a, b - 1);
  } else {
    if (of_base) return g * b * sluice::power(a, where(logical_or(b, isfinite(1 / a)), b, 1) - 1);
    return g * sluice::power(a, b) * log(where(a == 0, 1, a));
  }
}

double magnitude(double number) { return std::abs(number); }
Array magnitude(const Array& x) { return abs(alias_of(x)); }

/// The operands are scaled so that their squares stay in range. The gradient at the origin is 0.
template <typename Y, typename X>
Array arctan2_gradient(bool of_y, const Array& g, const Y& y, const X& x) {
  const Array largest = sluice::maximum(magnitude(y), magnitude(x));
  const Array at_origin = largest == 0;
  const Array scale = largest + at_origin;
  const Array rise = y / scale;
  const Array run = x / scale;
  return g * ((of_y ? run : -rise) / (square(rise) + square(run) + at_origin) / scale);
}

/// Returns the gradient of a or of b, before summing over broadcast axes. It is undefined if it is 0.
template <typename A, typename B>
Array partial(BinaryFunction function, bool of_a, const Array& g, const A& a, const B& b) {
  const auto pick = [](bool first, const Operand& x, const Operand& y) { return first ? x : y; };
  switch (function) {
    case add:
      return g;
    case subtract:
      return of_a ? g : -g;
    case multiply:
      return g * pick(of_a, b, a);
    case divide:
      return of_a ? g / b : -(g / b) * (a / b);
    case relu_backward:
      return masked(g, b);
    case maximum:
    case minimum: {
      const bool wins_above = of_a == (function == maximum);
      const Operand high = pick(wins_above, a, b);
      const Operand low = pick(wins_above, b, a);
      if (!std::is_same_v<A, B>) return masked(g, binary(at_least, high, low));
      const Array share = (binary(at_least, high, low) - binary(at_least, low, high) + 1) * 0.5;
      return masked(g, share) * share;
    }
    case power:
      return power_gradient(of_a, g, a, b);
    case remainder:
      return of_a ? g : -g * sluice::floor_divide(a, b);
    case arctan2:
      return arctan2_gradient(of_a, g, a, b);
    default:
      return {};
  }
}

}  // namespace

std::string_view Binary::name() const { return name_of(function); }

Traits Binary::traits() const {
  return {.differentiable_inputs = differentiable_operands(function), .strided_inputs = kAllSlots};
}

std::vector<TensorType> Binary::infer(std::span<const TensorType> inputs) const {
  return {result_of(function, broadcast_shapes(inputs[0].shape, inputs[1].shape),
                    promote_types(inputs[0].dtype, inputs[1].dtype), inputs[0].device)};
}

Saved Binary::saves(Slots wanted) const {
  return {.inputs = (contains(wanted, 0) ? read_for(function, true) : 0) |
                    (contains(wanted, 1) ? read_for(function, false) : 0)};
}

std::vector<Array> Binary::gradient(const Backward& backward) const {
  std::vector<Array> gradients(2);
  for (std::size_t i = 0; i < 2; ++i) {
    if (!backward.wants(i)) continue;
    const Array whole =
        partial(function, i == 0, backward.gradient(), backward.inputs[0], backward.inputs[1]);
    if (whole.defined()) gradients[i] = sum_to(whole, backward.input_types[i].shape);
  }
  return gradients;
}

std::string_view BinaryWithNumber::name() const { return name_of(function); }

void BinaryWithNumber::describe(Attributes& attributes) const {
  attributes.add("number", number);
  if (number_first) attributes.add("number_first", 1);
}

Traits BinaryWithNumber::traits() const {
  return {.differentiable_inputs =
              contains(differentiable_operands(function), number_first ? 1 : 0) ? slots(0) : 0,
          .strided_inputs = kAllSlots};
}

std::vector<TensorType> BinaryWithNumber::infer(std::span<const TensorType> inputs) const {
  return {result_of(function, inputs[0].shape, inputs[0].dtype, inputs[0].device)};
}

Saved BinaryWithNumber::saves(Slots /*wanted*/) const {
  return {.inputs = contains(read_for(function, !number_first), number_first ? 1 : 0) ? slots(0) : 0};
}

std::vector<Array> BinaryWithNumber::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& x = backward.inputs[0];
  return {number_first ? partial(function, false, g, number, x) : partial(function, true, g, x, number)};
}

}  // namespace sluice::detail
