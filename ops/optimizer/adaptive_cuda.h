#pragma once

#include <cmath>
#include <cstdint>

#include "ops/optimizer/adaptive_step.h"
#include "ops/optimizer/gradient_cuda.h"

namespace sluice::detail::cuda {

/// Points to an array that an update reads and rewrites, perhaps in place. Both pointers are null if unused.
struct InOutArray {
  const float* before;
  float* after;
};

/// Holds the arguments that the Adam and RMSProp updates have in common.
struct UpdateArgs {
  bool scales;
  Packs packs;
  Gradient gradient;
  const float* rate;
  const float* gate;

  [[nodiscard]] SLUICE_HOST_DEVICE bool is_open() const { return !std::isnan(*gate); }
  [[nodiscard]] SLUICE_HOST_DEVICE float factor() const { return scales ? *gate : 1; }
  [[nodiscard]] SLUICE_HOST_DEVICE Pack<kWide> read(const InOutArray& array, std::int64_t index) const {
    return array.before == nullptr ? Pack<kWide>{} : packs.read(array.before, index);
  }
  SLUICE_HOST_DEVICE void write(const InOutArray& array, std::int64_t index, const Pack<kWide>& pack) const {
    if (array.after != nullptr) packs.write(array.after, index, pack);
  }
};

/// Advances the clock in a separate launch before `StepAdam`, because all of that program's threads read it.
struct AdvanceClock {
  AdamRule rule;
  const float* gate;
  const AdamClock* clock;
  AdamClock* new_clock;

  SLUICE_HOST_DEVICE void operator()(std::int64_t /*index*/) const {
    advance_clock(rule, *gate, *clock, *new_clock);
  }
};

struct StepAdam {
  AdamRule rule;
  UpdateArgs descent;
  const AdamClock* clock;
  InOutArray weight;
  InOutArray mean;
  InOutArray square;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<kWide> weights = descent.read(weight, index);
    Pack<kWide> means = descent.read(mean, index);
    Pack<kWide> squares = descent.read(square, index);
    const Pack<kWide> gradients = descent.gradient.read(descent.packs, index);
    if (descent.is_open()) {
      for (int lane = 0; lane < kWide; ++lane) {
        const AdamState next = adam_step(rule, *clock, {weights[lane], means[lane], squares[lane]},
                                         descent.factor() * gradients[lane], *descent.rate);
        weights[lane] = next.weight;
        means[lane] = next.mean;
        squares[lane] = next.square;
      }
    }
    descent.write(weight, index, weights);
    descent.write(mean, index, means);
    descent.write(square, index, squares);
  }
};

struct StepRmsProp {
  RmsPropRule rule;
  UpdateArgs descent;
  InOutArray weight;
  InOutArray square;
  InOutArray mean;
  InOutArray velocity;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<kWide> weights = descent.read(weight, index);
    Pack<kWide> squares = descent.read(square, index);
    Pack<kWide> means = descent.read(mean, index);
    Pack<kWide> velocities = descent.read(velocity, index);
    const Pack<kWide> gradients = descent.gradient.read(descent.packs, index);
    if (descent.is_open()) {
      for (int lane = 0; lane < kWide; ++lane) {
        const RmsPropState next =
            rms_prop_step(rule, {weights[lane], squares[lane], means[lane], velocities[lane]},
                          descent.factor() * gradients[lane], *descent.rate);
        weights[lane] = next.weight;
        squares[lane] = next.square;
        means[lane] = next.mean;
        velocities[lane] = next.velocity;
      }
    }
    descent.write(weight, index, weights);
    descent.write(square, index, squares);
    descent.write(mean, index, means);
    descent.write(velocity, index, velocities);
  }
};

}  // namespace sluice::detail::cuda
