// These operators implement batch norm for training. Evaluation mode is plain arithmetic; see `batch_norm`.
#pragma once

#include "ops/elementwise/epilogue.h"

namespace sluice::detail {

/// (x, gamma, beta, running mean, running variance, [addend]) -> (y, moments, running mean, running
/// variance). x is (N, C, ...), with at least two values per channel. `moments` is (2, C) and holds the batch
/// mean, then 1 / sqrt(biased variance + epsilon). The epilogue may have an addend and a ReLU. x, y and the
/// addend may be 16-bit.
struct BatchNormTrain final : OpWithEpilogue {
  BatchNormTrain(double keep, double added, const Epilogue& fused = {})
      : OpWithEpilogue(fused), momentum(keep), epsilon(added) {}
  [[nodiscard]] std::string_view name() const override { return "batch_norm"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0, 1, 2)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
  [[nodiscard]] OpPtr with_epilogue(const Epilogue& wanted) const override {
    return wanted.bias ? nullptr : copy_with(*this, wanted);
  }

  double momentum;
  double epsilon;
};

/// (a, gamma, beta, running mean, running variance, b) -> the results of `norm` for x = a + b, then x itself.
/// It fuses a residual add and the next batch norm into one launch. Only the passes for a GPU create it.
struct AddBatchNorm final : Op {
  explicit AddBatchNorm(BatchNormTrain after) : norm(std::move(after)) {}
  [[nodiscard]] std::string_view name() const override { return "add_batch_norm"; }
  void describe(Attributes& attributes) const override { norm.describe(attributes); }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override {
    return output == 4 ? slots(0, 5) : norm.in_place(output);
  }

  BatchNormTrain norm;
};

/// (x, gamma, beta, moments, [addend]) -> exactly the y that was computed with these moments.
/// Rematerialization uses this operator to recompute y under a memory budget.
struct BatchNormRemat final : Op {
  explicit BatchNormRemat(const Epilogue& fused) : epilogue(fused) {}
  [[nodiscard]] std::string_view name() const override { return "batch_norm_remat"; }
  void describe(Attributes& attributes) const override { epilogue.describe(attributes); }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }

  Epilogue epilogue;
};

/// Selects how batch norm's backward pass finds the elements that a fused ReLU kept. dy is ignored elsewhere.
enum class ReluMask : std::uint8_t {
  none,
  /// The kernel recomputes y from x and beta, with the forward kernel's arithmetic.
  recomputed,
  /// The kernel reads y, which replaces beta as an input, because y had an addend. A fourth result is the
  /// masked dy, which is the gradient of that addend.
  from_output,
};

/// (dy, x, gamma, beta, moments) -> (dx, dgamma, dbeta). Its epilogue may have an addend for dx.
struct BatchNormBackward final : OpWithEpilogue {
  explicit BatchNormBackward(ReluMask fused = ReluMask::none) : mask(fused) {}
  [[nodiscard]] std::string_view name() const override { return "batch_norm_backward"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override;
  [[nodiscard]] OpPtr with_epilogue(const Epilogue& wanted) const override {
    return wanted.bias || wanted.relu ? nullptr : copy_with(*this, wanted);
  }

  ReluMask mask;
};

/// (x, scale, shift) -> x·scale + shift, with one scale and shift for each channel of x (N, C, ...).
/// Its epilogue may have a ReLU.
struct ChannelAffine final : OpWithEpilogue {
  using OpWithEpilogue::OpWithEpilogue;
  [[nodiscard]] std::string_view name() const override { return "channel_affine"; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
  [[nodiscard]] OpPtr with_epilogue(const Epilogue& wanted) const override {
    return wanted.bias || wanted.addend ? nullptr : copy_with(*this, wanted);
  }
};

}  // namespace sluice::detail
