// Implements PyTorch's Adam and RMSProp formulas. An element that would become non-finite is left unchanged.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/optimizer/sgd_step.h"

namespace sluice::detail {

SLUICE_HOST_DEVICE float square_root(float value) { return sqrtf(value); }
SLUICE_HOST_DEVICE double square_root(double value) { return ::sqrt(value); }

template <typename T>
SLUICE_HOST_DEVICE T moving_average(T average, T next, T kept) {
  return flushed((kept * average) + ((1 - kept) * next));
}

template <typename T>
struct AdamRuleOf {
  T beta1;
  T beta2;
  T epsilon;
  /// One of these decays is 0. The first is added to the gradient, and the second shrinks the weight (AdamW).
  T weight_decay;
  T decoupled_decay;

  template <typename To>
  [[nodiscard]] AdamRuleOf<To> as() const {
    return {static_cast<To>(beta1), static_cast<To>(beta2), static_cast<To>(epsilon),
            static_cast<To>(weight_decay), static_cast<To>(decoupled_decay)};
  }
};
using AdamRule = AdamRuleOf<float>;

/// Holds a parameter's step count, and the bias-correction factors of its two moving averages.
template <typename T>
struct AdamClockOf {
  static constexpr int kFloats = 3;

  T steps;
  T mean_factor;
  T root_factor;
};
using AdamClock = AdamClockOf<float>;

/// Computes a power by squaring, since `pow` may differ in its last bit between the hosts of two replicas.
SLUICE_HOST_DEVICE double whole_power(double base, std::uint64_t exponent) {
  double power = 1;
  for (; exponent != 0; exponent /= 2, base *= base) power *= exponent % 2 != 0 ? base : 1;
  return power;
}

/// Writes the clock of the next step, or the unchanged clock if the gate is NaN. In float32 the count stops
/// at 2^24.
template <typename T>
SLUICE_HOST_DEVICE void advance_clock(const AdamRuleOf<T>& rule, T gate, const AdamClockOf<T>& clock,
                                      AdamClockOf<T>& next) {
  if (std::isnan(gate)) {
    next = clock;
    return;
  }
  const T steps = clock.steps + 1;
  const auto count = static_cast<std::uint64_t>(steps);
  next = {steps, static_cast<T>(1 / (1 - whole_power(rule.beta1, count))),
          static_cast<T>(1 / ::sqrt(1 - whole_power(rule.beta2, count)))};
}

template <typename T>
struct AdamStateOf {
  T weight;
  T mean;
  T square;
};
using AdamState = AdamStateOf<float>;

template <typename T>
SLUICE_HOST_DEVICE AdamStateOf<T> adam_step(const AdamRuleOf<T>& rule, const AdamClockOf<T>& clock,
                                            AdamStateOf<T> state, T gradient, T rate) {
  const T slope = gradient + (rule.weight_decay * state.weight);
  const T mean = moving_average(state.mean, slope, rule.beta1);
  const T square = moving_average(state.square, slope * slope, rule.beta2);
  const T direction = clock.mean_factor * mean / ((square_root(square) * clock.root_factor) + rule.epsilon);
  const T weight = state.weight - (rate * (direction + (rule.decoupled_decay * state.weight)));
  const bool moves = is_finite(weight + (0 * square));
  return {moves ? weight : state.weight, moves ? mean : state.mean, moves ? square : state.square};
}

template <typename T>
struct RmsPropRuleOf {
  T alpha;
  T epsilon;
  T weight_decay;
  T momentum;
  bool centered;

  template <typename To>
  [[nodiscard]] RmsPropRuleOf<To> as() const {
    return {static_cast<To>(alpha), static_cast<To>(epsilon), static_cast<To>(weight_decay),
            static_cast<To>(momentum), centered};
  }
};
using RmsPropRule = RmsPropRuleOf<float>;

/// `mean` is used only if the rule is centered, and `velocity` only with momentum.
template <typename T>
struct RmsPropStateOf {
  T weight;
  T square;
  T mean;
  T velocity;
};
using RmsPropState = RmsPropStateOf<float>;

template <typename T>
SLUICE_HOST_DEVICE RmsPropStateOf<T> rms_prop_step(const RmsPropRuleOf<T>& rule, RmsPropStateOf<T> state,
                                                   T gradient, T rate) {
  const T slope = gradient + (rule.weight_decay * state.weight);
  const T square = moving_average(state.square, slope * slope, rule.alpha);
  const T mean = rule.centered ? moving_average(state.mean, slope, rule.alpha) : T{0};
  const T variance = square - (mean * mean);  // rounding can make this negative
  const T direction = slope / (square_root(variance < 0 ? T{0} : variance) + rule.epsilon);
  const T velocity = flushed((rule.momentum * state.velocity) + direction);
  const T weight = state.weight - (rate * velocity);
  const bool moves = is_finite(weight + (0 * square));
  return {moves ? weight : state.weight, moves ? square : state.square, moves ? mean : state.mean,
          moves ? velocity : state.velocity};
}

}  // namespace sluice::detail
