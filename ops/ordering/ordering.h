#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// (x) -> the cumulative sum along `axis`, which is not negative. x is floating-point or int64.
struct Cumsum final : Op {
  Cumsum(int along, bool from_end) : axis(along), backwards(from_end) {}
  [[nodiscard]] std::string_view name() const override { return "cumsum"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.precision = Precision::full}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  int axis;
  bool backwards;
};

/// (x) -> the first `count` of the indices that sort its last axis. x is floating or int64.
struct Argsort final : Op {
  Argsort(std::int64_t first, bool reversed) : count(first), descending(reversed) {}
  [[nodiscard]] std::string_view name() const override { return "argsort"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  std::int64_t count;
  bool descending;
};

}  // namespace sluice::detail
