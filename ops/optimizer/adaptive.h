// Declares the Adam and RMSProp updates, which divide by a running estimate of the gradient's magnitude.
#pragma once

#include <cstddef>

#include "ops/core/op.h"
#include "ops/optimizer/adaptive_step.h"

namespace sluice::detail {

/// (weight, state..., gradient, rate, gate) -> (weight, state...). The rate, the gate and `scales` are as
/// for `SgdUpdate`. The weight is not empty.
struct AdaptiveUpdate : Op {
  explicit AdaptiveUpdate(bool by_gate) : scales(by_gate) {}
  [[nodiscard]] Traits traits() const final { return {.differentiable_inputs = 0, .weight_gradient = true}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const final;
  [[nodiscard]] Slots in_place(std::size_t output) const final { return slots(output); }

  bool scales;
};

/// The state is the gradient's first and second moments and an `AdamClock`. The clock is in device memory so
/// that a replayed step advances it, and a skipped step does not.
struct AdamUpdate final : AdaptiveUpdate {
  enum Operand : std::uint8_t { kWeight, kMean, kSquare, kClock, kGradient, kRate, kGate };

  explicit AdamUpdate(const AdamRule& settings, bool by_gate = false)
      : AdaptiveUpdate(by_gate), rule(settings) {}
  [[nodiscard]] std::string_view name() const override { return "adam_update"; }
  void describe(Attributes& attributes) const override;

  AdamRule rule;
};

/// The state is the mean squared gradient, then the mean gradient if the rule is centered, then a velocity if
/// the rule has momentum.
struct RmsPropUpdate final : AdaptiveUpdate {
  explicit RmsPropUpdate(const RmsPropRule& settings, bool by_gate = false)
      : AdaptiveUpdate(by_gate), rule(settings) {}
  [[nodiscard]] std::string_view name() const override { return "rms_prop_update"; }
  void describe(Attributes& attributes) const override;

  RmsPropRule rule;
};

}  // namespace sluice::detail
