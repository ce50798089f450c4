#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// (log-probabilities, labels, starts, input lengths, target lengths) -> (each sequence's loss, its gradient
/// by the log-probabilities). Those are (T, N, C), in float32 or float64, and the rest are int64. A
/// sequence's labels lie together, from its start on. A bad length or label raises the fault, and makes that
/// sequence's loss NaN.
struct CtcLoss final : Op {
  CtcLoss(std::int64_t blank_class, bool with_slopes) : blank(blank_class), has_slopes(with_slopes) {}
  [[nodiscard]] std::string_view name() const override { return "ctc_loss"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.outputs = slots(1)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::int64_t blank;
  /// Without this there is no second output, which saves over half of the work.
  bool has_slopes;
};

}  // namespace sluice::detail
