#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// () -> an array of one value.
struct Fill final : Op {
  Fill(const TensorType& result, double number) : type(result), value(number) {}
  [[nodiscard]] std::string_view name() const override { return "full"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  TensorType type;
  double value;
};

}  // namespace sluice::detail
