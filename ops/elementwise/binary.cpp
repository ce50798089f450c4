// This file defines the type inference and the gradients of the binary operators.
#include <sluice/ops/movement.h>

#include <array>
#include <cmath>

#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/formula.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

using enum BinaryFunction;

std::string_view name_of(BinaryFunction function) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"add",         "subtract",      "multiply",   "divide",       "maximum",   "minimum",
       "at_least",    "relu_backward", "power",      "floor_divide", "remainder", "arctan2",
       "equal",       "not_equal",     "less",       "less_equal",   "greater",   "greater_equal",
       "bitwise_and", "bitwise_or",    "bitwise_xor"});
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

using In = const Array&;

/// `Base` and `Exponent` are arrays or doubles.
template <typename Base, typename Exponent>
Array power_gradient(bool of_base, const Array& g, const Base& a, const Exponent& b) {
  constexpr std::string_view kName = "power_backward";
  // The general rules would give 0·∞ where the power is constant.
  if constexpr (std::is_same_v<Base, double>) {
    return one_pass(
        kName, [](In dy, In base, In x, In slope) { return dy * sluice::power(base, x) * slope; }, g, a, b,
        a == 0 ? 0 : std::log(a));
  } else if constexpr (std::is_same_v<Exponent, double>) {
    if (b == 0) return {};
    if (b == 2) return one_pass(kName, [](In dy, In x) { return dy * 2 * x; }, g, a);
    return one_pass(kName, [](In dy, In x, In n) { return dy * n * sluice::power(x, n - 1); }, g, a, b);
  } else {
    const auto by_base = [](In dy, In x, In n) {
      return dy * n * sluice::power(x, where(logical_or(n, isfinite(1 / x)), n, 1) - 1);
    };
    const auto by_exponent = [](In dy, In x, In n) {
      return dy * sluice::power(x, n) * log(where(x == 0, 1, x));
    };
    return of_base ? one_pass(kName, by_base, g, a, b) : one_pass(kName, by_exponent, g, a, b);
  }
}

/// Returns the gradient of arctan2(y, x) by y. The operands are scaled so that their squares stay in range.
/// The gradient at the origin is 0.
Array arctan2_gradient(const Array& g, const Array& y, const Array& x) {
  const Array largest = sluice::maximum(abs(alias_of(y)), abs(alias_of(x)));
  const Array at_origin = largest == 0;
  const Array scale = largest + at_origin;
  const Array run = x / scale;
  return g * (run / (square(y / scale) + square(run) + at_origin) / scale);
}

/// Passes on the gradient where `high` is at least `low`. Two arrays that tie share it.
template <typename High, typename Low>
Array extreme_gradient(const Array& g, const High& high, const Low& low) {
  const auto rule = [](In dy, In above, In below) {
    if (!std::is_same_v<High, Low>) return masked(dy, binary(at_least, above, below));
    const Array share = (binary(at_least, above, below) - binary(at_least, below, above) + 1) * 0.5;
    return masked(dy, share) * share;
  };
  return one_pass("extreme_backward", rule, g, high, low);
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
      return of_a ? g / b
                  : one_pass(
                        "divide_backward", [](In dy, In x, In y) { return -(dy / y) * (x / y); }, g, a, b);
    case relu_backward:
      return masked(g, b);
    case maximum:
    case minimum:
      return of_a == (function == maximum) ? extreme_gradient(g, a, b) : extreme_gradient(g, b, a);
    case power:
      return power_gradient(of_a, g, a, b);
    case remainder:
      if (of_a) return g;
      return one_pass(
          "remainder_backward", [](In dy, In x, In y) { return -dy * sluice::floor_divide(x, y); }, g, a, b);
    case arctan2:
      if (of_a)
        return one_pass(
            "arctan2_backward", [](In dy, In y, In x) { return arctan2_gradient(dy, y, x); }, g, a, b);
      return one_pass(
          "arctan2_backward", [](In dy, In y, In x) { return -arctan2_gradient(dy, x, y); }, g, a, b);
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

std::vector<TensorType> Select::infer(std::span<const TensorType> inputs) const {
  return {
      inputs[1].with(broadcast_shapes(inputs[0].shape, broadcast_shapes(inputs[1].shape, inputs[2].shape)))};
}

std::vector<Array> Select::gradient(const Backward& backward) const {
  const Array& condition = backward.inputs[0];
  return {Array(), backward.wants(1) ? where(condition, backward.gradient(), 0) : Array(),
          backward.wants(2) ? where(condition, 0, backward.gradient()) : Array()};
}

}  // namespace sluice::detail
