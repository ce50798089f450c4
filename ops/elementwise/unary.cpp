#include <sluice/ops/elementwise.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/direct.h"
#include "ops/elementwise/elementwise.h"

namespace sluice {
namespace detail {

std::string_view Unary::name() const {
  constexpr std::array kNames = {"negative", "square", "sqrt", "exp", "log", "tanh", "relu"};
  return kNames.at(static_cast<std::size_t>(function));
}

Traits Unary::traits() const {
  const bool needs_range = function == UnaryFunction::exp || function == UnaryFunction::log;
  return {.precision = needs_range ? Precision::full : Precision::as_given};
}

std::vector<TensorType> Unary::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  return {inputs[0].with(Layout::row_major)};
}

Saved Unary::saves(Slots /*wanted*/) const {
  if (function == UnaryFunction::negative) return {};
  const bool reads_input = function == UnaryFunction::square || function == UnaryFunction::log;
  return reads_input ? Saved{.inputs = slots(0)} : Saved{.outputs = slots(0)};
}

std::vector<Array> Unary::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const Array& x = backward.inputs[0];
  const Array& y = backward.outputs[0];
  switch (function) {
    case UnaryFunction::negative:
      return {-g};
    case UnaryFunction::square:
      return {2 * x * g};
    case UnaryFunction::sqrt:
      return {0.5 * g / y};
    case UnaryFunction::exp:
      return {g * y};
    case UnaryFunction::log:
      return {g / x};
    case UnaryFunction::tanh:
      return {g * (1 - square(y))};
    case UnaryFunction::relu:
      return {binary(BinaryFunction::relu_backward, g, y)};
  }
  return Op::gradient(backward);
}

}  // namespace detail

using detail::UnaryFunction;

namespace {

Array unary(UnaryFunction function, const Array& x, Where where) {
  const detail::Unary op(function);
  Array result = detail::try_directly(op, static_cast<std::uint64_t>(function), x, nullptr);
  if (result.defined()) return result;
  return detail::apply(op, {x}, where);
}

}  // namespace

Array operator-(const Operand& x) {
  const Array* array = detail::ArrayAccess::array(x);
  const Where where = detail::ArrayAccess::where(x);
  if (array == nullptr) throw Error("negative: needs an array", where);
  return unary(UnaryFunction::negative, *array, where);
}

Array square(const Array& x, Where where) { return unary(UnaryFunction::square, x, where); }
Array sqrt(const Array& x, Where where) { return unary(UnaryFunction::sqrt, x, where); }
Array exp(const Array& x, Where where) { return unary(UnaryFunction::exp, x, where); }
Array log(const Array& x, Where where) { return unary(UnaryFunction::log, x, where); }
Array tanh(const Array& x, Where where) { return unary(UnaryFunction::tanh, x, where); }
Array relu(const Array& x, Where where) { return unary(UnaryFunction::relu, x, where); }

}  // namespace sluice
