// Weight-only quantization keeps a matrix in 8 bits and its activations in floats, so it needs no
// calibration.
#pragma once

#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Holds a weight (outputs, inputs) as (codes − 128)·scales. The codes are uint8 (outputs, groups, inputs /
/// groups), and the scales are float32 (outputs, groups, 1).
struct Int8Weight {
  static Int8Weight of(const Array& weight);

  [[nodiscard]] Array dequantized(DType dtype) const;
  /// Returns the float32 rows that the indices name.
  [[nodiscard]] Array rows(const Array& indices) const;
  /// Returns x·weightᵀ. Its gradient saves no floats.
  [[nodiscard]] Array linear(const Array& x) const;

  Array codes;
  Array scales;
};

/// (x (rows, any), codes, scales) -> x·weightᵀ or, in the backward pass, x·weight.
struct Int8WeightMatmul final : Op {
  explicit Int8WeightMatmul(bool reverse) : backward(reverse) {}
  [[nodiscard]] std::string_view name() const override {
    return backward ? "int8_weight_matmul_backward" : "int8_weight_matmul";
  }
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(1, 2)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& call) const override;

  bool backward;
};

inline constexpr int kZeroCode = 128;
/// A scale for each short group keeps an outlier from coarsening its row. A row that this does not divide is
/// one group.
inline constexpr std::int64_t kInt8Group = 64;

}  // namespace sluice::detail
