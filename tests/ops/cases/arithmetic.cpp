// Element-wise operators and reductions.
#include "tests/ops/cases/cases.h"

namespace sluice::testing {
namespace {

using enum Input::Kind;

/// The second operand keeps clear of zero. It broadcasts to the first, whose shape the result has.
Calls onto_first() {
  const std::vector<std::pair<Shape, Shape>> pairs = {
      {{}, {}},
      {{37}, {37}},
      {{5, 19}, {}},
      {{5, 19}, {19}},
      {{5, 19}, {5, 1}},
      {{0, 3}, {3}},
      {{2, 32, 3, 3}, {2, 32, 3, 3}},
      {{2, 32, 3, 3}, {32, 1, 1}},
      {{2, 24, 3, 2}, {1, 24, 3, 2}},
      {{2, 16, 3, 2}, {2, 1, 3, 1}},
      {{3, 48, 17, 15}, {48, 1, 15}},
      {{2, 2, 2, 2, 2, 2, 2, 2}, {2, 1, 2, 1, 2, 1, 2}},
  };
  Calls calls{{{{67}, -2, 2, extreme}, {{67}, -2, 2, extreme}}};
  for (const auto& [first, second] : pairs) calls.push_back({{first}, {second, 0.5, 2}});
  return calls;
}

Calls broadcasts() {
  return onto_first() + Calls{{{{}}, {{19}, 0.5, 2}},
                              {{{4, 1}}, {{1, 19}, 0.5, 2}},
                              {{{1, 3}}, {{0, 1}, 0.5, 2}},
                              {{{16, 1, 1}}, {{2, 16, 3, 3}, 0.5, 2}},
                              {{{2, 16, 3, 3}}, {{2, 1, 1, 1, 1}, 0.5, 2}}};
}

/// For functions with a kink, or a slow kernel.
Calls small(double low = -1, double high = 1) { return each({{}, {37}, {3, 0}, {2, 16, 3, 3}}, low, high); }
Calls specials() { return each({{3, 67}}, -2, 2, extreme); }
Calls pairs(double low, double high, Input::Kind kind = real) {
  return {{{{37}, low, high, kind}, {{37}, low, high, kind}},
          {{{4, 1}, low, high, kind}, {{7}, low, high, kind}},
          {{{2, 16, 3, 2}, low, high, kind}, {{16, 1, 1}, low, high, kind}}};
}
Calls comparable() { return pairs(-2, 2, whole) + pairs(-2, 2, integer) + pairs(-2, 2, extreme); }
Calls integers(double low = -9, double high = 9) {
  return each({{3, 4, 5}, {2, 16, 3, 5}, {3, 5, 601}}, low, high, integer);
}
Calls to_reduce() { return each({{3, 4, 5}, {1, 7, 2}, {2, 16, 3, 5}}); }

}  // namespace

std::vector<Case> arithmetic_cases() {
  // clang-format off
  return {
    {"negative", sizes(), [](auto& x) { return -x[0]; }},
    {"square", sizes(), [](auto& x) { return square(x[0]); }},
    {"sqrt", sizes(0.1, 9), [](auto& x) { return sqrt(x[0]); }},
    {"exp", sizes(-3, 3), [](auto& x) { return exp(x[0]); }},
    {"log", sizes(0.1, 9), [](auto& x) { return log(x[0]); }},
    {"tanh", sizes(-2, 2), [](auto& x) { return tanh(x[0]); }},
    {"relu", sizes(), [](auto& x) { return relu(x[0]); }},
    {"abs", small() + specials(), [](auto& x) { return abs(x[0]); }},
    {"expm1", small() + specials(), [](auto& x) { return expm1(x[0]); }},
    {"sin", small() + specials(), [](auto& x) { return sin(x[0]); }},
    {"cos", small() + specials(), [](auto& x) { return cos(x[0]); }},
    {"tan", small() + specials(), [](auto& x) { return tan(x[0]); }},
    {"arctan", small() + specials(), [](auto& x) { return arctan(x[0]); }},
    {"sinh", small() + specials(), [](auto& x) { return sinh(x[0]); }},
    {"cosh", small() + specials(), [](auto& x) { return cosh(x[0]); }},
    {"erf", small() + specials(), [](auto& x) { return erf(x[0]); }},
    {"log1p", small(-0.9, 0.9), [](auto& x) { return log1p(x[0]); }},
    {"rsqrt", small(0.1, 9), [](auto& x) { return rsqrt(x[0]); }},
    {"log2 and log10", small(0.1, 9), [](auto& x) { return log2(x[0]) + log10(x[0]); }},
    {"lgamma", each({{}, {37}, {3, 0}}, 0.1, 20) + each({{9}}, -2.8, -2.2), [](auto& x) { return lgamma(x[0]); }},
    {"the operators on bits", pairs(-99, 99, integer), [](auto& x) { return (x[0] & x[1]) + (3 * (x[0] | 5)) + (7 * (x[0] ^ x[1])); }, kFlat},
    {"the operators of masks, and %", pairs(-2, 2, whole), [](auto& x) { const auto a = x[0] > 0, b = x[1] > 0; return (1 * (a & b)) + (2 * (a | b)) + (4 * (a ^ b)) + (8 * ~a) + (16 * !x[1]) + (32 * (x[0] % 2)); }, kFlat},
    {"arcsin", small(-0.9, 0.9), [](auto& x) { return arcsin(x[0]); }},
    {"arccos", small(-0.9, 0.9), [](auto& x) { return arccos(x[0]); }},
    {"sign", small(-3, 3) + specials(), [](auto& x) { return sign(x[0]); }, kFlat},
    {"floor", small(-3, 3) + specials(), [](auto& x) { return floor(x[0]); }, kFlat},
    {"ceil", small(-3, 3) + specials(), [](auto& x) { return ceil(x[0]); }, kFlat},
    {"round", small(-3, 3) + specials(), [](auto& x) { return round(x[0]); }, kFlat},
    {"isnan", small(-3, 3) + specials(), [](auto& x) { return isnan(x[0]); }, kFlat},
    {"isinf", small(-3, 3) + specials(), [](auto& x) { return isinf(x[0]); }, kFlat},
    {"isfinite", small(-3, 3) + specials(), [](auto& x) { return isfinite(x[0]); }, kFlat},
    {"sigmoid", sizes(-9, 9), [](auto& x) { return sigmoid(x[0]); }},
    {"gelu", finite(-5, 5), [](auto& x) { return gelu(x[0]); }},
    {"gelu_tanh", finite(-5, 5), [](auto& x) { return gelu_tanh(x[0]); }},
    {"swiglu", finite(-5, 5), [](auto& x) { return swiglu(x[0], cos(x[0])); }},
    {"silu", finite(-5, 5), [](auto& x) { return silu(x[0]); }},
    {"softplus", finite(-5, 5), [](auto& x) { return softplus(x[0]); }},
    {"hard_sigmoid", small(-5, 5), [](auto& x) { return hard_sigmoid(x[0]); }},
    {"hard_swish", small(-5, 5), [](auto& x) { return hard_swish(x[0]); }},
    {"leaky_relu", small(), [](auto& x) { return leaky_relu(x[0], 0.2); }},
    {"elu", small(-3, 3), [](auto& x) { return elu(x[0], 0.7); }},
    {"prelu", {{{{3, 5}}, {{5}}}, {{{2, 16, 3, 3}}, {{16}}}, {{{2, 3, 4}}, {{1}}}}, [](auto& x) { return prelu(x[0], x[1]); }},
    {"exp over its whole range", each({{4001}}, -110, 88, constant), [](auto& x) { return log(exp(x[0]) + 1e-37); }},
    {"functions of integers", integers(), [](auto& x) { return abs(-x[0]) + square(x[0]) * sign(x[0]) - relu(round(x[0])) + sqrt(abs(x[0])); }},
    {"full_like", small(), [](auto& x) { return full_like(x[0], 3) * x[0]; }},

    {"add", broadcasts(), [](auto& x) { return x[0] + x[1]; }},
    {"subtract", broadcasts(), [](auto& x) { return x[0] - x[1]; }},
    {"multiply", broadcasts(), [](auto& x) { return x[0] * x[1]; }},
    {"divide", broadcasts(), [](auto& x) { return x[0] / x[1]; }},
    {"one operand twice", sizes(), [](auto& x) { return x[0] * x[0] + x[0]; }},
    {"number on the right", sizes(), [](auto& x) { return ((x[0] + 2) * 3 - 0.5) / 4; }},
    {"number on the left", sizes(), [](auto& x) { return 5 / (12 - 3 * (1.5 + x[0])); }},
    {"a chain that broadcasts", broadcasts(), [](auto& x) { return x[1] / (2 + tanh(1 - x[0] * x[1])) - x[0]; }},
    {"a chain longer than one kernel's", sizes(), [](auto& x) { return -square(tanh(sqrt(exp(-(x[0] * 2 + 1) / 3) + 1) - x[0])) + 2; }},
    {"+=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y += x[1]; }},
    {"-=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y -= x[1]; }},
    {"*=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y *= x[1]; }},
    {"/=", onto_first(), [](auto& x) { auto y = copy(x[0]); return y /= x[1]; }},
    {"*= itself", sizes(), [](auto& x) { auto y = x[0] + 1; y *= y; return y -= 2; }},
    {"arithmetic of integers", pairs(1, 9, integer), [](auto& x) { return (x[0] - x[1]) * x[0] + 3 + x[0] / x[1] * 0.5; }},
    {"power", pairs(0.5, 2) + pairs(1, 5, integer), [](auto& x) { return power(x[0], x[1]); }},
    {"power with a number", small(0.5, 2), [](auto& x) { return power(x[0], 2.5) + power(3, x[0]) + power(x[0], 0); }},
    {"floor_divide", pairs(0.5, 9, constant) + pairs(1, 9, integer), [](auto& x) { return floor_divide(x[0] - 5, x[1]) + 10 * floor_divide(x[0], -x[1]); }},
    {"remainder", pairs(0.5, 9) + pairs(1, 9, integer), [](auto& x) { return remainder(x[0] - 5, x[1]) + remainder(x[0], -3) + remainder(7, x[1]); }},
    {"arctan2", pairs(-2, 2), [](auto& x) { return arctan2(x[0], x[1]) + arctan2(x[0], -1) + arctan2(2, x[1]); }},
    {"maximum", pairs(-1, 1) + comparable(), [](auto& x) { return maximum(x[0], x[1]); }},
    {"minimum", pairs(-1, 1) + comparable(), [](auto& x) { return minimum(x[0], x[1]); }},
    {"clip", small() + specials() + integers(), [](auto& x) { return clip(x[0], -0.5, 0.25); }},
    {"clip between arrays", pairs(-1, 1), [](auto& x) { return clip(x[0], x[1] - 0.3, x[1] + 0.3); }},
    {"where", pairs(-1, 1) + comparable(), [](auto& x) { return where(x[0] > 0, x[0], x[1]); }},
    {"where with numbers", small(), [](auto& x) { return where(x[0] < 0, 2, x[0]) + where(x[0] < 0.5, 1.5, 3); }},
    {"comparisons", comparable(), [](auto& x) { return (x[0] == x[1]) * 1 + (x[0] != x[1]) * 2 + (x[0] < x[1]) * 4 + (x[0] <= x[1]) * 8 + (x[0] > x[1]) * 16 + (x[0] >= x[1]) * 32; }},
    {"comparisons with numbers", comparable(), [](auto& x) { return (x[0] == 1) * 1 + (0 < x[0]) * 2 + (x[1] >= -0.5) * 4; }},
    {"logic", comparable(), [](auto& x) { return logical_and(x[0], x[1]) * 1 + logical_or(x[0], x[1]) * 2 + logical_xor(x[0], x[1]) * 4 + logical_not(x[0]) * 8; }},

    {"sum", sizes() + volumes(), [](auto& x) { return sum(x[0]); }},
    {"sum of the first axis", volumes() + with_empty_axes(), [](auto& x) { return sum(x[0], {.axes = {0}}); }},
    {"sum of the last axis", volumes() + with_empty_axes(), [](auto& x) { return sum(x[0], {.axes = {-1}, .keepdims = true}); }},
    {"sum of two axes", volumes() + with_nans(), [](auto& x) { return sum(x[0], {.axes = {2, 0}}); }},
    {"mean", sizes(0, 1), [](auto& x) { return mean(x[0]); }},
    {"mean of a middle axis", volumes() + with_empty_axes(), [](auto& x) { return mean(x[0], {.axes = {1}}); }},
    {"max", volumes() + with_nans(), [](auto& x) { return max(x[0]); }},
    {"max of a middle axis", volumes() + with_nans(), [](auto& x) { return max(x[0], {.axes = {1}, .keepdims = true}); }},
    {"max of two axes", volumes() + with_nans(), [](auto& x) { return max(x[0], {.axes = {0, -1}}); }},
    {"argmax of a middle axis", volumes() + with_nans() + with_ties({4, 9, 5}), [](auto& x) { return argmax(x[0], 1); }, kFlat},
    {"argmax of the last axis", volumes() + with_nans() + with_ties({9, 70}), [](auto& x) { return argmax(x[0], -1); }, kFlat},
    {"min", to_reduce() + with_nans() + integers(), [](auto& x) { return min(x[0], {.axes = {1}}); }},
    {"argmin", to_reduce() + with_nans() + integers(), [](auto& x) { return argmin(x[0], 1); }, kFlat},
    {"prod", each({{3, 4, 5}, {2, 16, 3, 2}}, 0.5, 1.5) + with_empty_axes() + integers(-3, 3), [](auto& x) { return prod(x[0], {.axes = {1}}); }},
    {"prod through a zero", each({{3, 4, 2}}), [](auto& x) { return prod(relu(x[0]) * 2, {.axes = {-1}}); }},
    {"sum of integers", integers(), [](auto& x) { return sum(x[0], {.axes = {0, -1}}) + sum(x[0] > 0); }},
    {"mean of integers", integers(), [](auto& x) { return mean(x[0], {.axes = {1}}); }},
    {"any and all", integers(0, 2) + with_empty_axes(), [](auto& x) { return any(x[0], {.axes = {0}}) * 2 + all(x[0], {.axes = {0}}); }, kFlat},
    {"var", to_reduce(), [](auto& x) { return var(x[0], {.axes = {1}, .ddof = 1}); }},
    {"stddev", to_reduce(), [](auto& x) { return stddev(x[0], {.axes = {0, -1}, .keepdims = true}); }},
    {"norm", to_reduce(), [](auto& x) { return norm(x[0], {.axes = {1}}); }},
    {"normalize", to_reduce(), [](auto& x) { return normalize(x[0], 1); }},
    {"logsumexp", to_reduce() + each({{3, 4, 5}}, 500, 505, constant), [](auto& x) { return logsumexp(x[0], {.axes = {1}}); }},
  };
  // clang-format on
}

}  // namespace sluice::testing
