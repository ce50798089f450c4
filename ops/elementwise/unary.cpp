#include <sluice/ops/activation.h>
#include <sluice/ops/movement.h>

#include <array>
#include <numbers>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/formula.h"

namespace sluice {
namespace detail {
namespace {

/// Says which value a gradient rule reads.
enum class Reads : std::uint8_t { nothing, input, result };

struct Rule {
  std::string_view name;
  Reads reads;
  /// Computes the input's gradient from the result's and the saved value. It is null if the gradient is 0.
  Array (*gradient)(const Array& g, const Array& value);
  bool takes_integers = false;
};

Array density(const Array& x) {
  return exp(square(x) * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

using In = const Array&;

/// Makes a rule of several operators run as one.
template <UnaryFunction Function, typename Body>
constexpr auto fused(Body /*body*/) {
  return [](In g, In value) {
    static const auto* const name = new std::string(std::string(Unary(Function).name()) + "_backward");
    return one_pass(*name, Body(), g, value);
  };
}

using F = UnaryFunction;
/// The rules are listed in the order of `UnaryFunction`.
// clang-format off
constexpr std::array<Rule, 28> kRules{{
    {"negative", Reads::nothing, [](In g, In) { return -g; }, true},
    {"square", Reads::input, fused<F::square>([](In g, In x) { return 2 * x * g; }), true},
    {"sqrt", Reads::result, fused<F::sqrt>([](In g, In y) { return 0.5 * g / y; })},
    {"exp", Reads::result, [](In g, In y) { return g * y; }},
    {"log", Reads::input, [](In g, In x) { return g / x; }},
    {"tanh", Reads::result, fused<F::tanh>([](In g, In y) { return g * (1 - square(y)); })},
    {"relu", Reads::result, [](In g, In y) { return masked(g, y); }, true},
    {"abs", Reads::input, fused<F::abs>([](In g, In x) { return g * sign(x); }), true},
    {"sign", Reads::nothing, nullptr, true},
    {"sigmoid", Reads::result, fused<F::sigmoid>([](In g, In y) { return (1 - y) * y * g; })},
    {"gelu", Reads::input, fused<F::gelu>([](In g, In x) { return g * unary(F::gelu_slope, x); })},
    {"gelu_slope", Reads::input, fused<F::gelu_slope>([](In g, In x) { return g * density(x) * (2 - square(x)); })},
    {"hard_swish", Reads::input, fused<F::hard_swish>([](In g, In x) { return g * unary(F::hard_swish_slope, x); })},
    {"hard_swish_slope", Reads::input, fused<F::hard_swish_slope>([](In g, In x) { return masked(g / 3, 3 - abs(x)); })},
    {"floor", Reads::nothing, nullptr, true},
    {"ceil", Reads::nothing, nullptr, true},
    {"round", Reads::nothing, nullptr, true},
    {"log1p", Reads::input, fused<F::log1p>([](In g, In x) { return g / (x + 1); })},
    {"expm1", Reads::result, fused<F::expm1>([](In g, In y) { return g * (y + 1); })},
    {"sin", Reads::input, fused<F::sin>([](In g, In x) { return g * cos(x); })},
    {"cos", Reads::input, fused<F::cos>([](In g, In x) { return -g * sin(x); })},
    {"tan", Reads::result, fused<F::tan>([](In g, In y) { return g * (1 + square(y)); })},
    {"arcsin", Reads::input, fused<F::arcsin>([](In g, In x) { return g / sqrt(1 - square(x)); })},
    {"arccos", Reads::input, fused<F::arccos>([](In g, In x) { return -g / sqrt(1 - square(x)); })},
    {"arctan", Reads::input, fused<F::arctan>([](In g, In x) { return g / (1 + square(x)); })},
    {"sinh", Reads::input, fused<F::sinh>([](In g, In x) { return g * cosh(x); })},
    {"cosh", Reads::input, fused<F::cosh>([](In g, In x) { return g * sinh(x); })},
    {"erf", Reads::input, fused<F::erf>([](In g, In x) { return g * exp(-square(x)) * (2 * std::numbers::inv_sqrtpi); })},
}};
// clang-format on

const Rule& rule_of(UnaryFunction function) { return kRules.at(static_cast<std::size_t>(function)); }

}  // namespace

std::string_view Unary::name() const { return rule_of(function).name; }

Traits Unary::traits() const {
  const bool needs_range = function == UnaryFunction::exp || function == UnaryFunction::log;
  return {.precision = needs_range ? Precision::full : Precision::as_given, .strided_inputs = kAllSlots};
}

std::vector<TensorType> Unary::infer(std::span<const TensorType> inputs) const {
  require(function != UnaryFunction::negative || inputs[0].dtype != DType::boolean,
          "cannot negate the booleans {}; use logical_not", inputs[0].shape);
  return {inputs[0].with(Layout::row_major)};
}

Saved Unary::saves(Slots /*wanted*/) const {
  const Reads reads = rule_of(function).reads;
  return {.inputs = reads == Reads::input ? slots(0) : 0, .outputs = reads == Reads::result ? slots(0) : 0};
}

std::vector<Array> Unary::gradient(const Backward& backward) const {
  const Rule& rule = rule_of(function);
  if (rule.gradient == nullptr) return {Array()};
  return {rule.gradient(backward.gradient(),
                        rule.reads == Reads::input ? backward.inputs[0] : backward.outputs[0])};
}

Array unary(UnaryFunction function, const Array& x, Where where) {
  if (x.defined() && !is_floating(x.dtype()) && !rule_of(function).takes_integers)
    return unary(function, astype(x, DType::float32, where), where);
  const Unary op(function);
  Array result = try_inline(op, static_cast<std::uint64_t>(function), x, nullptr);
  if (result.defined()) return result;
  return apply(op, {x}, where);
}

}  // namespace detail

using detail::unary;
using detail::UnaryFunction;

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
Array abs(const Array& x, Where where) { return unary(UnaryFunction::abs, x, where); }
Array sign(const Array& x, Where where) { return unary(UnaryFunction::sign, x, where); }
Array sigmoid(const Array& x, Where where) { return unary(UnaryFunction::sigmoid, x, where); }
Array gelu(const Array& x, Where where) { return unary(UnaryFunction::gelu, x, where); }
Array hard_swish(const Array& x, Where where) { return unary(UnaryFunction::hard_swish, x, where); }
Array floor(const Array& x, Where where) { return unary(UnaryFunction::floor, x, where); }
Array ceil(const Array& x, Where where) { return unary(UnaryFunction::ceil, x, where); }
Array round(const Array& x, Where where) { return unary(UnaryFunction::round, x, where); }
Array log1p(const Array& x, Where where) { return unary(UnaryFunction::log1p, x, where); }
Array expm1(const Array& x, Where where) { return unary(UnaryFunction::expm1, x, where); }
Array sin(const Array& x, Where where) { return unary(UnaryFunction::sin, x, where); }
Array cos(const Array& x, Where where) { return unary(UnaryFunction::cos, x, where); }
Array tan(const Array& x, Where where) { return unary(UnaryFunction::tan, x, where); }
Array arcsin(const Array& x, Where where) { return unary(UnaryFunction::arcsin, x, where); }
Array arccos(const Array& x, Where where) { return unary(UnaryFunction::arccos, x, where); }
Array arctan(const Array& x, Where where) { return unary(UnaryFunction::arctan, x, where); }
Array sinh(const Array& x, Where where) { return unary(UnaryFunction::sinh, x, where); }
Array cosh(const Array& x, Where where) { return unary(UnaryFunction::cosh, x, where); }
Array erf(const Array& x, Where where) { return unary(UnaryFunction::erf, x, where); }

}  // namespace sluice
