#pragma once

#include <cmath>
#include <cstdint>

#include "ops/optimizer/gradient_cuda.h"
#include "ops/optimizer/sgd_step.h"

namespace sluice::detail::cuda {

struct StepWeights {
  SgdRule rule;
  bool scales;
  Packs packs;
  const float* weight;
  const float* velocity;
  Gradient gradient;
  const float* rate;
  const float* gate;
  float* new_weight;
  float* new_velocity;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<kWide> weights = packs.read(weight, index);
    Pack<kWide> velocities = packs.read(velocity, index);
    const Pack<kWide> gradients = gradient.read(packs, index);
    if (!std::isnan(*gate)) {
      const float factor = scales ? *gate : 1;
      for (int lane = 0; lane < kWide; ++lane) {
        const SgdState next =
            sgd_step(rule, {weights[lane], velocities[lane]}, factor * gradients[lane], *rate);
        weights[lane] = next.weight;
        velocities[lane] = next.velocity;
      }
    }
    packs.write(new_weight, index, weights);
    packs.write(new_velocity, index, velocities);
  }
};

}  // namespace sluice::detail::cuda
