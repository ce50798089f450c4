#include <sluice/ops/elementwise.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/direct.h"
#include "ops/core/half.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reduction/reduction.h"

namespace sluice {
namespace detail {
namespace {

using enum BinaryFunction;

std::string_view name_of(BinaryFunction function) {
  constexpr std::array kNames = {"add", "subtract", "multiply", "divide", "equal", "relu_backward"};
  return kNames.at(static_cast<std::size_t>(function));
}

/// The result goes into `target` if that is defined.
Array arithmetic(BinaryFunction function, const Operand& a, const Operand& b, const Array& target = {}) {
  const Array* first = ArrayAccess::array(a);
  const Array* second = ArrayAccess::array(b);
  const Where where = ArrayAccess::where(b);
  if (first != nullptr && second != nullptr) {
    const Binary op(function);
    Array result =
        target.defined() ? Array() : try_directly(op, static_cast<std::uint64_t>(function), *first, second);
    if (result.defined()) return result;
    return std::move(apply_into(op, {*first, *second}, {target}, where)[0]);
  }
  if (first == nullptr && second == nullptr)
    throw Error(std::string(name_of(function)) + ": needs an array", where);
  const bool number_first = first == nullptr;
  const auto number = static_cast<float>(ArrayAccess::number(number_first ? a : b));
  const BinaryWithNumber op(function, number, number_first);
  const Array& x = number_first ? *second : *first;
  const std::uint64_t code = (std::uint64_t{bits_of(number)} << 16U) +
                             (2 * static_cast<std::uint64_t>(function)) + (number_first ? 1 : 0);
  Array result = target.defined() ? Array() : try_directly(op, code, x, nullptr);
  if (result.defined()) return result;
  return std::move(apply_into(op, {x}, {target}, where)[0]);
}

Array& in_place(BinaryFunction function, Array& target, const Operand& b) {
  const Array* other = ArrayAccess::array(b);
  const bool promotes = other != nullptr && other->defined() && target.defined() &&
                        size_of(target.dtype()) == 2 && other->dtype() != target.dtype();
  if (promotes) return target.assign(arithmetic(function, target, b), ArrayAccess::where(b));
  arithmetic(function, target, b, target);
  return target;
}

}  // namespace

std::string_view Binary::name() const { return name_of(function); }

Traits Binary::traits() const {
  if (function == equal) return {.differentiable_inputs = 0};
  return {.differentiable_inputs = function == relu_backward ? slots(0) : slots(0, 1)};
}

std::vector<TensorType> Binary::infer(std::span<const TensorType> inputs) const {
  const DType dtype = require_floats(inputs);
  return {{broadcast_shapes(inputs[0].shape, inputs[1].shape), dtype, inputs[0].device}};
}

Saved Binary::saves(Slots wanted) const {
  const Slots first = contains(wanted, 1) ? slots(0) : 0;
  if (function == multiply) return {.inputs = first | (contains(wanted, 0) ? slots(1) : 0)};
  if (function == divide || function == relu_backward) return {.inputs = first | slots(1)};
  return {};
}

std::vector<Array> Binary::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& a = backward.inputs[0];
  const Array& b = backward.inputs[1];
  const auto partial = [&](bool of_a) -> Array {
    if (function == multiply) return g * (of_a ? b : a);
    if (function == divide) return of_a ? g / b : -(g / b) * (a / b);
    if (function == relu_backward) return binary(relu_backward, g, b);
    return function == subtract && !of_a ? -g : g;
  };
  std::vector<Array> gradients(2);
  for (std::size_t i = 0; i < 2; ++i) {
    if (backward.wants(i)) gradients[i] = sum_to(partial(i == 0), backward.input_types[i].shape);
  }
  return gradients;
}

std::string_view BinaryWithNumber::name() const { return name_of(function); }

void BinaryWithNumber::describe(Attributes& attributes) const {
  attributes.add("number", number);
  if (number_first) attributes.add("number_first", 1);
}

std::vector<TensorType> BinaryWithNumber::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  return {inputs[0].with(Layout::row_major)};
}

Saved BinaryWithNumber::saves(Slots /*wanted*/) const {
  return {.inputs = function == divide && number_first ? slots(0) : 0};
}

std::vector<Array> BinaryWithNumber::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& x = backward.inputs[0];
  if (function == multiply) return {g * number};
  if (function == divide) return {number_first ? (g / x) * (-number / x) : g / number};
  return {function == subtract && number_first ? -g : g};
}

Array binary(BinaryFunction function, const Array& a, const Array& b, Where where) {
  return apply(Binary(function), {a, b}, where);
}

}  // namespace detail

using detail::BinaryFunction;

Array operator+(const Operand& a, const Operand& b) { return detail::arithmetic(BinaryFunction::add, a, b); }
Array operator-(const Operand& a, const Operand& b) {
  return detail::arithmetic(BinaryFunction::subtract, a, b);
}
Array operator*(const Operand& a, const Operand& b) {
  return detail::arithmetic(BinaryFunction::multiply, a, b);
}
Array operator/(const Operand& a, const Operand& b) {
  return detail::arithmetic(BinaryFunction::divide, a, b);
}

Array& operator+=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::add, target, b);
}
Array& operator-=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::subtract, target, b);
}
Array& operator*=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::multiply, target, b);
}
Array& operator/=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::divide, target, b);
}

}  // namespace sluice
