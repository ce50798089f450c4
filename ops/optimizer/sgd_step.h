#pragma once

#include <cmath>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

struct SgdRule {
  float momentum;
  float weight_decay;
  bool nesterov;
};

struct SgdState {
  float weight;
  float velocity;
};

/// Tests for a finite value in a form that the compiler can vectorise.
SLUICE_HOST_DEVICE bool is_finite(float value) { return fabsf(value) <= 3.402823466e38F; }

/// Applies MXNet's SGD formula, which keeps the learning rate inside the velocity. An element that would
/// become non-finite keeps its weight, and its velocity is reset to 0.
SLUICE_HOST_DEVICE SgdState sgd_step(const SgdRule& rule, SgdState state, float gradient, float rate) {
  const float descent = rate * (gradient + (rule.weight_decay * state.weight));
  // Tiny values are flushed to 0, or the velocity would stick among subnormals, which are 100 times slower.
  const float exact = (rule.momentum * state.velocity) - descent;
  const float velocity = fabsf(exact) < 0x1p-100F ? 0.0F : exact;
  const float change = rule.nesterov ? (rule.momentum * velocity) - descent : velocity;
  const bool moves = is_finite(state.weight + change);
  return {state.weight + (moves ? change : 0.0F), moves ? velocity : 0.0F};
}

}  // namespace sluice::detail
