// Imports ONNX's element-wise operators and reductions.
#include <array>
#include <cmath>
#include <numbers>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using Function = Array (*)(const Array&, Where);
using Formula = Array (*)(const Operand&, const Operand&);

// clang-format off
constexpr std::array<std::pair<const char*, Function>, 25> kFunctions{{
    {"Abs", abs}, {"Sign", sign}, {"Floor", floor}, {"Ceil", ceil}, {"Round", round}, {"Sqrt", sqrt}, {"Exp", exp},
    {"Log", log}, {"Sin", sin}, {"Cos", cos}, {"Tan", tan}, {"Asin", arcsin}, {"Acos", arccos}, {"Atan", arctan},
    {"Sinh", sinh}, {"Cosh", cosh}, {"Tanh", tanh}, {"Relu", relu}, {"Sigmoid", sigmoid},
    {"Softplus", softplus}, {"HardSwish", hard_swish}, {"Not", logical_not}, {"IsNaN", isnan},
    {"Log1p", log1p}, {"Expm1", expm1}}};
constexpr std::array<std::pair<const char*, Formula>, 8> kFormulas{{
    {"Add", sluice::operator+}, {"Sub", sluice::operator-}, {"Mul", sluice::operator*},
    {"Equal", sluice::operator==}, {"Less", sluice::operator< }, {"LessOrEqual", sluice::operator<=},
    {"Greater", sluice::operator> }, {"GreaterOrEqual", sluice::operator>=}}};
// clang-format on

template <typename Body>
Operator of_two(Body body) {
  return {.run = single(body), .inputs = 2, .takes_numbers = true};
}

/// Widens floats for accumulation, and leaves integers exact.
Array for_sum(const Array& x) { return is_floating(x.dtype()) ? to_compute_dtype(x) : x; }

/// Builds an operator that folds `formula` over any number of inputs.
Operator folding(Formula formula, bool averages = false) {
  const auto fold = [=](const Call& x) {
    const bool has_steps = averages || x.inputs().size() > 2;
    Array total = has_steps ? for_sum(x[0]) : x[0];
    for (std::size_t i = 1; i < x.inputs().size(); ++i) total = formula(total, x.operand(i));
    if (averages) total = total / x.inputs().size();
    return has_steps ? astype(total, x[0].dtype()) : total;
  };
  return {.run = single(fold), .takes_numbers = true};
}

/// The extreme of no values is the end of the type's range.
Array extreme(const Call& x, const Array& values, const ReduceOptions& over, bool is_maximum) {
  if (values.size() > 0) return is_maximum ? max(values, over) : min(values, over);
  const Array nothing = sum(values, over);
  const DType dtype = values.dtype();
  if (is_floating(dtype)) return nothing + (is_maximum ? -INFINITY : INFINITY);
  if (dtype == DType::boolean) return nothing + (is_maximum ? 0 : 1);
  const StoredType type = result_type(x, dtype);
  if (type == StoredType::uint64) return nothing + (is_maximum ? 0 : -1);
  if (type == StoredType::int64) return nothing + (is_maximum ? INT64_MIN : INT64_MAX);
  return nothing + (is_maximum ? IntegerRange(type).lowest : IntegerRange(type).highest);
}

template <typename Reduce>
Operator reduction(Reduce reduce) {
  const auto run = [=](const Call& x) {
    const Integers axes = x.list(1, "axes");
    const bool reduces_nothing = axes.empty() && x.flag("noop_with_empty_axes");
    const Array y = reduces_nothing ? reduce(x, expand_dims(x[0], 0), {.axes = {0}})
                                    : reduce(x, x[0], {narrowed(axes), x.flag("keepdims", true)});
    return astype(y, x[0].dtype());
  };
  return {.run = single(run), .reads = slots(1)};
}

Operator extreme_index(Array (*find)(const Array&, int, Where)) {
  return {single([=](const Call& x) {
    const int axis = checked_axis(x[0].shape(), x.integer("axis", 0));
    const bool from_end = x.flag("select_last_index");
    Array index = find(from_end ? flip(x[0], axis) : x[0], axis, Where::current());
    if (from_end) index = (x[0].shape()[axis] - 1) - index;
    return x.flag("keepdims", true) ? expand_dims(index, axis) : index;
  })};
}

/// Returns where rounding the quotient of two integers down differs from truncating it.
Array rounds_away(const Call& x) { return (remainder(x[0], x[1]) != 0) & ((x[0] < 0) != (x[1] < 0)); }

/// Divides the operands. Integer division truncates toward zero.
Array divide(const Call& x) {
  if (is_floating(x[0].dtype())) return x.operand(0) / x.operand(1);
  return floor_divide(x[0], x[1]) + rounds_away(x);
}

Array raised(const Call& x) {
  if (x[0].dtype() == x[1].dtype()) return power(x.operand(0), x.operand(1));
  const bool has_fraction = !is_floating(x[0].dtype()) && is_floating(x[1].dtype());
  return astype(power(has_fraction ? to_compute_dtype(x[0]) : x[0], x.operand(1)), x[0].dtype());
}

Array modulo(const Call& x) {
  if (!x.flag("fmod")) return remainder(x[0], x[1]);
  if (is_floating(x[0].dtype())) return remainder(abs(x[0]), abs(x[1])) * sign(x[0]);
  return remainder(x[0], x[1]) - (x[1] * rounds_away(x));
}

Array gaussian_unit(const Call& x) {
  return x.choice("approximate", {"none", "tanh"}) == "none" ? gelu(x[0]) : gelu_tanh(x[0]);
}

Array swish(const Call& x) {
  const double alpha = x.number("alpha", 1);
  const Array wide = to_compute_dtype(x[0]);
  return astype(alpha == 1 ? silu(wide) : wide * sigmoid(wide * alpha), x[0].dtype());
}

/// These keep their precision near 0, and do not overflow.
Array inverse_sinh(const Array& x) {
  constexpr double kHuge = 1e8;
  const Array side = where(x < 0, -ones_like(x), 1);
  const Array low = minimum(x * side, kHuge);
  const Array high = maximum(x * side, kHuge);
  return side * where(x * side > kHuge, log(high) + std::numbers::ln2,
                      log1p(low + (square(low) / (1 + sqrt(1 + square(low))))));
}
Array inverse_cosh(const Array& x) { return log(x) + log1p(sqrt((1 - (1 / x)) * (1 + (1 / x)))); }
Array inverse_tanh(const Array& x) { return (log1p(x) - log1p(-x)) / 2; }

Operator in_float64(Array (*function)(const Array&)) {
  return {
      single([=](const Call& x) { return astype(function(astype(x[0], DType::float64)), x[0].dtype()); })};
}

Array unit_length(const Call& x) {
  const ReduceOptions over{.axes = {x.integer("axis", -1)}, .keepdims = true};
  const int order = x.integer("p", 2);
  require(order == 1 || order == 2, "its p is {}", order);
  const Array wide = to_compute_dtype(x[0]);
  const Array largest = max(abs(wide), over);
  const Array small = wide / where(logical_and(largest > 0, isfinite(largest)), largest, 1);
  return astype(small / where(largest == 0, 1, order == 1 ? sum(abs(small), over) : norm(small, over)),
                x[0].dtype());
}

Array hard_step(const Call& x) {
  const double alpha = x.number("alpha", 0.2F);
  const double beta = x.number("beta", 0.5F);
  return alpha == 1.0F / 6 && beta == 0.5 ? hard_sigmoid(x[0]) : clip((x[0] * alpha) + beta, 0, 1);
}

Array clipped(const Call& x) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (x.opset() < 11) return clip(x[0], x.number("min", -kInfinity), x.number("max", kInfinity));
  if (x.has_input(1) && x.has_input(2)) return clip(x[0], x.operand(1), x.operand(2));
  if (x.has_input(1)) return maximum(x[0], x.operand(1));
  return x.has_input(2) ? minimum(x[0], x.operand(2)) : x[0];
}

Array infinite(const Call& x) {
  const bool below = x.flag("detect_negative", true);
  const bool above = x.flag("detect_positive", true);
  if (below == above) return above ? isinf(x[0]) : zeros(x[0].shape(), {DType::boolean, x[0].device()});
  return logical_and(isinf(x[0]), above ? x[0] > 0 : x[0] < 0);
}

void add_functions(Operators& table) {
  for (const auto& [name, each] : kFunctions)
    table[name] = {single([function = each](const Call& x) { return function(x[0], Where::current()); })};
  table["Erf"] = {single([](const Call& x) { return astype(erf(as_floats(x[0])), x[0].dtype()); })};
  table["Neg"] = {single([](const Call& x) { return -x[0]; })};
  table["Reciprocal"] = {single([](const Call& x) { return 1 / x[0]; })};
  table["Softsign"] = {single([](const Call& x) { return x[0] / (1 + abs(x[0])); })};
  table["Mish"] = {single([](const Call& x) { return x[0] * tanh(softplus(x[0])); })};
  table["LeakyRelu"] = {single([](const Call& x) { return leaky_relu(x[0], x.number("alpha", 0.01F)); })};
  table["Elu"] = {single([](const Call& x) { return elu(x[0], x.number("alpha", 1)); })};
  table["Celu"] = {single([](const Call& x) {
    const double alpha = x.number("alpha", 1);
    return where(x[0] > 0, x[0], expm1(minimum(x[0], 0) / alpha) * alpha);
  })};
  table["Selu"] = {single(
      [](const Call& x) { return x.number("gamma", 1.050701F) * elu(x[0], x.number("alpha", 1.6732632F)); })};
  table["Gelu"] = {single(gaussian_unit)};
  table["GeGLU"] = {single([](const Call& x) { return gaussian_unit(x) * x[1]; }), 2};
  table["Swish"] = {single(swish)};
  table["SwiGLU"] = {single([](const Call& x) { return swish(x) * x[1]; }), 2};
  table["Asinh"] = in_float64(inverse_sinh);
  table["Acosh"] = in_float64(inverse_cosh);
  table["Atanh"] = in_float64(inverse_tanh);
  table["LpNormalization"] = {single(unit_length)};
  table["HardSigmoid"] = {single(hard_step)};
  table["IsInf"] = {single(infinite)};
  table["Clip"] = {.run = single(clipped), .takes_numbers = true};
  table["Shrink"] = {single([](const Call& x) {
    const double bias = x.number("bias", 0);
    const double limit = x.number("lambd", 0.5F);
    return astype(where(x[0] < -limit, x[0] + bias, where(x[0] > limit, x[0] - bias, 0)), x[0].dtype());
  })};
}

void add_pairs(Operators& table) {
  for (const auto& [name, each] : kFormulas)
    table[name] = of_two([formula = each](const Call& x) { return formula(x.operand(0), x.operand(1)); });
  table["Div"] = of_two(divide);
  table["Pow"] = of_two(raised);
  table["Mod"] = {single(modulo), 2};
  table["And"] = {single([](const Call& x) { return logical_and(x[0], x[1]); }), 2};
  table["Or"] = {single([](const Call& x) { return logical_or(x[0], x[1]); }), 2};
  table["Xor"] = {single([](const Call& x) { return logical_xor(x[0], x[1]); }), 2};
  table["PRelu"] = {single([](const Call& x) { return (minimum(x[0], 0) * x[1]) + relu(x[0]); }), 2};
  table["Where"] = {single([](const Call& x) { return where(x[0], x[1], x[2]); }), 3};
  table["Max"] = folding(maximum);
  table["Min"] = folding(minimum);
  table["Sum"] = folding(sluice::operator+);
  table["Mean"] = folding(sluice::operator+, true);
}

}  // namespace

void add_arithmetic(Operators& table) {
  add_functions(table);
  add_pairs(table);
  using Options = const ReduceOptions&;
  table["ReduceSum"] = reduction([](const Call&, const Array& x, Options over) { return sum(x, over); });
  table["ReduceProd"] = reduction([](const Call&, const Array& x, Options over) { return prod(x, over); });
  table["ReduceMax"] =
      reduction([](const Call& call, const Array& x, Options over) { return extreme(call, x, over, true); });
  table["ReduceMin"] =
      reduction([](const Call& call, const Array& x, Options over) { return extreme(call, x, over, false); });
  table["ReduceMean"] =
      reduction([](const Call&, const Array& x, Options over) { return mean(as_floats(x), over); });
  table["ReduceLogSumExp"] =
      reduction([](const Call&, const Array& x, Options over) { return logsumexp(as_floats(x), over); });
  table["ReduceLogSum"] = reduction(
      [](const Call&, const Array& x, Options over) { return log(sum(to_compute_dtype(x), over)); });
  table["ReduceL1"] = reduction([](const Call&, const Array& x, Options over) { return sum(abs(x), over); });
  table["ReduceL2"] =
      reduction([](const Call&, const Array& x, Options over) { return norm(as_floats(x), over); });
  table["ReduceSumSquare"] =
      reduction([](const Call&, const Array& x, Options over) { return sum(square(for_sum(x)), over); });
  table["ArgMax"] = extreme_index(argmax);
  table["ArgMin"] = extreme_index(argmin);
}

}  // namespace sluice::detail::onnx
