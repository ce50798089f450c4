#pragma once

#include "ops/core/op.h"
#include "ops/optimizer/sgd_step.h"

namespace sluice::detail {

/// (weight, velocity, gradient, rate, gate) -> (weight, velocity); see `sgd_step`. The rate and the
/// gate have one element each, in memory so that one plan serves every step. If the gate is NaN,
/// the outputs equal the inputs. The gate comes from `StepGate`. With `scales`, it also multiplies the
/// gradient. On a GPU, fusion may leave the gradient in 16 bits.
struct SgdUpdate final : Op {
  explicit SgdUpdate(const SgdRule& settings, bool by_gate = false) : rule(settings), scales(by_gate) {}
  [[nodiscard]] std::string_view name() const override { return "sgd_update"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = 0, .weight_gradient = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return slots(output); }

  SgdRule rule;
  bool scales;
};

}  // namespace sluice::detail
