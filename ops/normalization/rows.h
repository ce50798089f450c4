#pragma once

#include "ops/core/composite.h"

namespace sluice::detail {

enum class RowFunction : std::uint8_t {
  softmax,               // (x) -> y
  log_softmax,           // (x) -> y
  standardize,           // (x) -> (y, s), where y = (x − mean)·s, and s has one float32 for each row
  softmax_backward,      // (dy, y) -> dx
  standardize_backward,  // (dy, y, s) -> dx
};

/// Applies a function to each row, that is, along the last axis. The operand dtypes must fit in float32.
struct Rowwise final : Op {
  explicit Rowwise(RowFunction which, double small = 0) : function(which), epsilon(small) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_outputs = kAllSlots, .precision = Precision::full};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return output == 0 ? slots(0) : 0; }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.outputs = kAllSlots}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  RowFunction function;
  double epsilon;
};

/// (x, gamma, beta) -> the composite `layer_norm`, which the CPU computes in one pass.
struct LayerNorm final : Composite {
  explicit LayerNorm(double small) : Composite("layer_norm", {{"epsilon", small}}), epsilon(small) {}
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[0].with(Layout::row_major)};
  }
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }

  double epsilon;
};

}  // namespace sluice::detail
