// The CPU and CUDA kernels of the element-wise operators share this arithmetic. Where `function` is a
// constant, the switches compile away.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/kernel/math.h"

namespace sluice::detail {

// clang-format off
enum class UnaryFunction : std::uint8_t {
  negative, square, sqrt, exp, log, tanh, relu, abs, sign, sigmoid, gelu, gelu_slope, hard_swish, hard_swish_slope,
  floor, ceil, round, log1p, expm1, sin, cos, tan, arcsin, arccos, arctan, sinh, cosh, erf,
};

enum class BinaryFunction : std::uint8_t {
  add, subtract, multiply, divide, maximum, minimum,
  at_least,       // 1 or 0, in the operands' type
  relu_backward,  // a where b is positive, else 0
  power, floor_divide, remainder, arctan2,
  equal, not_equal, less, less_equal, greater, greater_equal,
  bitwise_and, bitwise_or, bitwise_xor,  // of integers only
};
// clang-format on

SLUICE_HOST_DEVICE constexpr bool compares(BinaryFunction function) {
  return function >= BinaryFunction::equal && function <= BinaryFunction::greater_equal;
}

constexpr bool is_bitwise(BinaryFunction function) { return function >= BinaryFunction::bitwise_and; }

/// The common functions have a GPU kernel that is compiled in advance.
constexpr bool is_common(UnaryFunction function) { return function <= UnaryFunction::hard_swish_slope; }
constexpr bool is_common(BinaryFunction function) { return function <= BinaryFunction::relu_backward; }

// clang-format off
template <typename T>
SLUICE_HOST_DEVICE T evaluate_common(UnaryFunction function, T x) {
  using enum UnaryFunction;
  constexpr T kZero = 0;
  constexpr T kOne = 1;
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
}

template <typename T>
SLUICE_HOST_DEVICE T evaluate_common(BinaryFunction function, T a, T b) {
  using enum BinaryFunction;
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
}

template <typename T>
SLUICE_HOST_DEVICE bool compare(BinaryFunction function, T a, T b) {
  using enum BinaryFunction;
  switch (function) {
    case equal: return a == b;
    case not_equal: return a != b;
    case less: return a < b;
    case less_equal: return a <= b;
    case greater: return a > b;
    default: return a >= b;
  }
}

/// Converts a remainder with the sign of the dividend to a remainder with the sign of `b`.
template <typename T>
SLUICE_HOST_DEVICE T floored(T rest, T b) { return rest != 0 && (rest < T{0}) != (b < T{0}) ? static_cast<T>(rest + b) : rest; }

/// Floats are raised in double, so that a power which a float can hold is exact.
template <typename T>
SLUICE_HOST_DEVICE T general_power(T base, T exponent) {
  return static_cast<T>(std::pow(static_cast<double>(base), static_cast<double>(exponent)));
}

/// The usual exponents need no logarithm. As with `std::pow`, the roots of −0 and −∞ are positive.
template <typename T>
SLUICE_HOST_DEVICE T power_of(T base, T exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 4) return (base * base) * (base * base);
  if (exponent == -1) return 1 / base;
  if (exponent == -2) return (1 / base) * (1 / base);
  if (exponent != T{0.5} && exponent != T{-0.5} && exponent != T{-1.5}) return general_power(base, exponent);
  const T root = base == 0 || base == -static_cast<T>(INFINITY) ? std::fabs(base) : std::sqrt(base);
  return exponent > 0 ? root : exponent > -1 ? 1 / root : 1 / root / std::fabs(base);
}

/// Computes with wraparound on overflow, which C++ guarantees only for unsigned integers.
template <typename T>
SLUICE_HOST_DEVICE T wrapped(BinaryFunction function, T a, T b) {
  using Unsigned = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  return static_cast<T>(evaluate_common(function, static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
}

/// A negative exponent gives the fraction rounded towards zero.
template <typename T>
SLUICE_HOST_DEVICE T whole_power(T base, T exponent) {
  if (std::int64_t{exponent} < 0 && base != 1 && std::int64_t{base} != -1) return 0;
  T result = 1;
  for (; exponent != 0; exponent /= 2, base = wrapped(BinaryFunction::multiply, base, base)) {
    if (exponent % 2 != 0) result = wrapped(BinaryFunction::multiply, result, base);
  }
  return result;
}

/// `T` is float, double or an integer type. Booleans are computed as bytes.
template <typename T>
SLUICE_HOST_DEVICE T evaluate(UnaryFunction function, T x) {
  using enum UnaryFunction;
  if constexpr (std::is_floating_point_v<T>) {
    switch (function) {
      case floor: return std::floor(x);
      case ceil: return std::ceil(x);
      case round: return std::rint(x);
      case log1p: return std::log1p(x);
      case expm1: return std::expm1(x);
      case sin: return std::sin(x);
      case cos: return std::cos(x);
      case tan: return std::tan(x);
      case arcsin: return std::asin(x);
      case arccos: return std::acos(x);
      case arctan: return std::atan(x);
      case sinh: return std::sinh(x);
      case cosh: return std::cosh(x);
      case erf: return std::erf(x);
      default: return evaluate_common(function, x);
    }
  } else {
    const bool is_negative = x < T{0};
    switch (function) {
      case negative: return wrapped(BinaryFunction::subtract, T{0}, x);
      case square: return wrapped(BinaryFunction::multiply, x, x);
      case relu: return is_negative ? T{0} : x;
      case abs: return is_negative ? wrapped(BinaryFunction::subtract, T{0}, x) : x;
      case sign: return static_cast<T>(is_negative ? -1 : x > 0 ? 1 : 0);
      default: return x;  // floor, ceil and round
    }
  }
}

/// Evaluates any function but a comparison.
template <typename T>
SLUICE_HOST_DEVICE T evaluate(BinaryFunction function, T a, T b) {
  using enum BinaryFunction;
  if constexpr (std::is_floating_point_v<T>) {
    const auto rest = [&] { return std::fmod(double{a}, double{b}); };
    const auto quotient = [&](double left) { return std::rint((a - left) / b) - (left != 0 && (left < 0) != (b < 0) ? 1 : 0); };
    switch (function) {
      case power: return power_of(a, b);
      case remainder: return static_cast<T>(floored<double>(rest(), b));
      case floor_divide: return b == 0 ? a / b : static_cast<T>(quotient(rest()));
      case arctan2: return std::atan2(a, b);
      default: return evaluate_common(function, a, b);
    }
  } else {
    const bool traps = b == 0 || std::int64_t{b} == -1;
    switch (function) {
      case add: case subtract: case multiply: return wrapped(function, a, b);
      case bitwise_and: return static_cast<T>(a & b);
      case bitwise_or: return static_cast<T>(a | b);
      case bitwise_xor: return static_cast<T>(a ^ b);
      case power: return whole_power(a, b);
      case remainder: return traps ? T{0} : floored<T>(a % b, b);
      case divide: case floor_divide:
        return traps ? wrapped(multiply, a, b) : static_cast<T>((a / b) - (floored<T>(a % b, b) != a % b ? 1 : 0));
      default: return evaluate_common(function, a, b);
    }
  }
}
// clang-format on

}  // namespace sluice::detail
