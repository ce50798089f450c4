#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// (a, b, [bias]) -> a·b + bias, with a and b read transposed if asked. The result is (M, N) and
/// the bias (N). K may be 0.
struct Matmul final : Op {
  Matmul(bool first, bool second) : transpose_a(first), transpose_b(second) {}
  [[nodiscard]] std::string_view name() const override { return "matmul"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  bool transpose_a;
  bool transpose_b;
};

}  // namespace sluice::detail
