// Implements PyTorch's Adam and RMSProp formulas. An element that would become non-finite is left unchanged.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/optimizer/sgd_step.h"

namespace sluice::detail {

/// Flushes tiny values to 0, or a decaying average would stick among subnormals, which are 100 times slower.
SLUICE_HOST_DEVICE float flushed(float value) { return fabsf(value) < 0x1p-100F ? 0.0F : value; }

SLUICE_HOST_DEVICE float moving_average(float average, float next, float kept) {
  return flushed((kept * average) + ((1 - kept) * next));
}

struct AdamRule {
  float beta1;
  float beta2;
  float epsilon;
  /// One of these decays is 0. The first is added to the gradient, and the second shrinks the weight (AdamW).
  float weight_decay;
  float decoupled_decay;
};

/// Holds a parameter's step count, and the bias-correction factors of its two moving averages.
struct AdamClock {
  static constexpr int kFloats = 3;

  float steps;
  float mean_factor;
  float root_factor;
};

/// Computes a power by squaring, since `pow` may differ in its last bit between the hosts of two replicas.
SLUICE_HOST_DEVICE double whole_power(double base, std::uint32_t exponent) {
  double power = 1;
  for (; exponent != 0; exponent /= 2, base *= base) power *= exponent % 2 != 0 ? base : 1;
  return power;
}

/// Writes the clock of the next step, or the unchanged clock if the gate is NaN. The count stops at 2^24.
SLUICE_HOST_DEVICE void advance_clock(const AdamRule& rule, float gate, const AdamClock& clock,
                                      AdamClock& next) {
  if (std::isnan(gate)) {
    next = clock;
    return;
  }
  const float steps = clock.steps + 1;
  const auto count = static_cast<std::uint32_t>(steps);
  next = {steps, static_cast<float>(1 / (1 - whole_power(rule.beta1, count))),
          static_cast<float>(1 / ::sqrt(1 - whole_power(rule.beta2, count)))};
}

struct AdamState {
  float weight;
  float mean;
  float square;
};

SLUICE_HOST_DEVICE AdamState adam_step(const AdamRule& rule, const AdamClock& clock, AdamState state,
                                       float gradient, float rate) {
  const float slope = gradient + (rule.weight_decay * state.weight);
  const float mean = moving_average(state.mean, slope, rule.beta1);
  const float square = moving_average(state.square, slope * slope, rule.beta2);
  const float direction = clock.mean_factor * mean / ((sqrtf(square) * clock.root_factor) + rule.epsilon);
  const float weight = state.weight - (rate * (direction + (rule.decoupled_decay * state.weight)));
  const bool moves = is_finite(weight + (0 * square));
  return {moves ? weight : state.weight, moves ? mean : state.mean, moves ? square : state.square};
}

struct RmsPropRule {
  float alpha;
  float epsilon;
  float weight_decay;
  float momentum;
  bool centered;
};

/// `mean` is used only if the rule is centered, and `velocity` only with momentum.
struct RmsPropState {
  float weight;
  float square;
  float mean;
  float velocity;
};

SLUICE_HOST_DEVICE RmsPropState rms_prop_step(const RmsPropRule& rule, RmsPropState state, float gradient,
                                              float rate) {
  const float slope = gradient + (rule.weight_decay * state.weight);
  const float square = moving_average(state.square, slope * slope, rule.alpha);
  const float mean = rule.centered ? moving_average(state.mean, slope, rule.alpha) : 0.0F;
  const float variance = square - (mean * mean);  // rounding can make this negative
  const float direction = slope / (sqrtf(variance < 0 ? 0.0F : variance) + rule.epsilon);
  const float velocity = flushed((rule.momentum * state.velocity) + direction);
  const float weight = state.weight - (rate * velocity);
  const bool moves = is_finite(weight + (0 * square));
  return {moves ? weight : state.weight, moves ? square : state.square, moves ? mean : state.mean,
          moves ? velocity : state.velocity};
}

}  // namespace sluice::detail
