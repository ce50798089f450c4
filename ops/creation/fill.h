#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// () -> an array of one value.
struct Fill final : Op {
  Fill(const TensorType& result, double number, std::string_view called = "full")
      : type(result), value(number), function(called) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  TensorType type;
  double value;
  std::string_view function;
};

/// () -> 0, 1, 2 and so on.
struct Iota final : FixedResultOp {
  using FixedResultOp::FixedResultOp;
  [[nodiscard]] std::string_view name() const override { return "arange"; }
};

}  // namespace sluice::detail
