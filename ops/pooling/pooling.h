#pragma once

#include <cstdint>

#include "ops/core/op.h"
#include "ops/pooling/windows.h"
#include "ops/quantization/quantization.h"

namespace sluice::detail {

enum class PoolKind : std::uint8_t { max, average };

/// Computes max or average pooling, forward or backward. An average divides by the whole window, including
/// padding. Only the CPU takes float64 and adaptive windows. Each form is linear in its first input (x is the
/// images):
///
///     average forward   (x)     -> y
///     average backward  (dy)    -> dx
///     max forward       (v, x)  -> v at the first maximum of x in each window; v is usually x
///     max backward      (dy, x) -> dx
struct Pool final : Op {
  Pool(PoolKind which, bool reverse, const PoolWindows& sizes)
      : kind(which), backward(reverse), windows(sizes) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& call) const override;

  PoolKind kind;
  bool backward;
  PoolWindows windows;
};

/// (x) -> the forward pass of `pool`, over channels-last images that may be quantised. A maximum keeps x's
/// quantization, and an average is float32. Only a predictor's passes create this operator, for the CPU.
struct InferencePool final : FixedResultOp {
  InferencePool(Pool plain, const Quantization& input, const TensorType& type)
      : FixedResultOp(type), pool(std::move(plain)), x(input) {}
  [[nodiscard]] std::string_view name() const override { return pool.name(); }
  void describe(Attributes& attributes) const override {
    pool.describe(attributes);
    x.describe("from", attributes);
  }

  Pool pool;
  Quantization x;
};

}  // namespace sluice::detail
