// The CPU and CUDA kernels of the element-wise operators share this arithmetic.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/kernel/math.h"

namespace sluice::detail {

/// Functions up to `kLastFused` have tuned float loops and can be fused into a chain. `exact.h` has the rest.
enum class UnaryFunction : std::uint8_t {
  // clang-format off
  negative, square, sqrt, exp, log, tanh, relu, abs, sign, sigmoid, gelu, gelu_slope, hard_swish, hard_swish_slope,
  floor, ceil, round, log1p, expm1, sin, cos, tan, arcsin, arccos, arctan, sinh, cosh, erf,
  // clang-format on
};

enum class BinaryFunction : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  at_least,       // 1 or 0, in the operands' type
  relu_backward,  // a where b is positive, else 0
  // clang-format off
  power, floor_divide, remainder, arctan2,
  equal, not_equal, less, less_equal, greater, greater_equal,
  // clang-format on
};

template <typename Function>
inline constexpr Function kLastFused{};
template <>
inline constexpr UnaryFunction kLastFused<UnaryFunction> = UnaryFunction::hard_swish_slope;
template <>
inline constexpr BinaryFunction kLastFused<BinaryFunction> = BinaryFunction::relu_backward;

constexpr bool compares(BinaryFunction function) { return function >= BinaryFunction::equal; }

/// Evaluates a fusable function of floats or doubles. If `function` is a constant, the switch compiles away.
template <typename T>
SLUICE_HOST_DEVICE T evaluate(UnaryFunction function, T x) {
  using enum UnaryFunction;
  constexpr T kZero = 0;
  constexpr T kOne = 1;
  // clang-format off
  switch (function) {
    case negative: return -x;
    case square: return x * x;
    case sqrt: return std::sqrt(x);
    case exp: return exp_of(x);
    case log: return std::log(x);
    case tanh: return std::tanh(x);
    case relu: return x < 0 ? kZero : x;
    case abs: return std::fabs(x);
    case sign: return x > 0 ? kOne : x < 0 ? -kOne : x;
    case sigmoid: return sigmoid_of(x);
    case gelu: return x * normal_cdf(x);
    case gelu_slope: return normal_cdf(x) + (x * normal_density(x));
    case hard_swish: return x * (x < -3 ? kZero : x > 3 ? kOne : (x * (kOne / 6)) + (kOne / 2));
    case hard_swish_slope: return x <= -3 ? kZero : x >= 3 ? kOne : (x * (kOne / 3)) + (kOne / 2);
    default: return x;
  }
  // clang-format on
}

template <typename T>
SLUICE_HOST_DEVICE T evaluate(BinaryFunction function, T a, T b) {
  using enum BinaryFunction;
  // clang-format off
  switch (function) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return a / b;
    case maximum: return is_nan(b) ? b : a < b ? b : a;
    case minimum: return is_nan(b) ? b : b < a ? b : a;
    case at_least: return a >= b ? T{1} : T{0};
    default: return b > 0 ? a : T{0};
  }
  // clang-format on
}

/// Describes one step of a fused chain, which updates a running value.
struct Link {
  enum class Kind : std::uint8_t { unary, with_number, with_input };

  Kind kind = Kind::unary;
  UnaryFunction unary = {};
  BinaryFunction binary = {};
  /// The running value is the second operand.
  bool reversed = false;
  float number = 0;
};
inline constexpr int kMostLinks = 8;

/// Calls `visit(std::integral_constant<Function, function>())`, to pick a fused loop once per kernel.
template <typename Function, typename Visit, Function Candidate = Function{}>
decltype(auto) with_function(Function function, Visit visit) {
  if constexpr (Candidate != kLastFused<Function>) {
    constexpr auto next = static_cast<Function>(static_cast<int>(Candidate) + 1);
    if (function != Candidate) return with_function<Function, Visit, next>(function, visit);
  }
  return visit(std::integral_constant<Function, Candidate>());
}

}  // namespace sluice::detail
