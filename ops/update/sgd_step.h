#pragma once

#include "ops/core/host_device.h"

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

/// MXNet's formula, which keeps the learning rate inside the velocity.
SLUICE_HOST_DEVICE SgdState sgd_step(const SgdRule& rule, SgdState state, float gradient, float rate) {
  const float descent = rate * (gradient + (rule.weight_decay * state.weight));
  const float velocity = (rule.momentum * state.velocity) - descent;
  const float change = rule.nesterov ? (rule.momentum * velocity) - descent : velocity;
  return {state.weight + change, velocity};
}

}  // namespace sluice::detail
