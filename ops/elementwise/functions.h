// The arithmetic of the element-wise operators, shared by their CPU and CUDA kernels.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/core/host_device.h"

namespace sluice::detail {

enum class UnaryFunction : std::uint8_t { negative, square, sqrt, exp, log, tanh, relu };

enum class BinaryFunction : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  equal,          // 1 or 0
  relu_backward,  // a where b is positive, else 0
};

template <UnaryFunction F>
SLUICE_HOST_DEVICE float evaluate(float x) {
  using enum UnaryFunction;
  if constexpr (F == negative) return -x;
  if constexpr (F == square) return x * x;
  if constexpr (F == sqrt) return sqrtf(x);
  if constexpr (F == exp) return expf(x);
  if constexpr (F == log) return logf(x);
  if constexpr (F == tanh) return tanhf(x);
  if constexpr (F == relu) return x < 0.0F ? 0.0F : x;
}

template <BinaryFunction F>
SLUICE_HOST_DEVICE float evaluate(float a, float b) {
  using enum BinaryFunction;
  if constexpr (F == add) return a + b;
  if constexpr (F == subtract) return a - b;
  if constexpr (F == multiply) return a * b;
  if constexpr (F == divide) return a / b;
  if constexpr (F == equal) return a == b ? 1.0F : 0.0F;
  if constexpr (F == relu_backward) return b > 0.0F ? a : 0.0F;
}

/// One step of a chain, which changes a running value.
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

template <typename Function>
inline constexpr Function kLastFunction{};
template <>
inline constexpr UnaryFunction kLastFunction<UnaryFunction> = UnaryFunction::relu;
template <>
inline constexpr BinaryFunction kLastFunction<BinaryFunction> = BinaryFunction::relu_backward;

/// Calls `visit(std::integral_constant<Function, function>())`, to pick a loop once per kernel.
template <typename Function, typename Visit, Function Candidate = Function{}>
decltype(auto) with_function(Function function, Visit visit) {
  if constexpr (Candidate != kLastFunction<Function>) {
    constexpr auto next = static_cast<Function>(static_cast<int>(Candidate) + 1);
    if (function != Candidate) return with_function<Function, Visit, next>(function, visit);
  }
  return visit(std::integral_constant<Function, Candidate>());
}

}  // namespace sluice::detail
