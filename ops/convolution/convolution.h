#pragma once

#include <sluice/ops/convolution.h>

#include <cstdint>

#include "ops/elementwise/epilogue.h"

namespace sluice::detail {

/// A convolution ties three arrays together: the images x, the weight and the result y. Given any
/// two, a pass yields the third (or its gradient), so the passes are each other's gradients.
enum class ConvPass : std::uint8_t {
  forward,          // (x, weight) -> y
  backward_data,    // (dy, weight) -> dx
  backward_weight,  // (x, dy) -> dweight
};

struct ConvShapes {
  Shape x;
  Shape weight;
  Shape y;
};

/// Every dimension is nonzero, and all operands have the same dtype. The forward pass accepts any epilogue,
/// and the backward-data pass accepts an addend.
struct Convolution final : OpWithEpilogue {
  Convolution(ConvPass which, const ConvShapes& sizes, const Conv2dOptions& settings)
      : pass(which), shapes(sizes), options(settings) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.precision = Precision::low, .weight_gradient = pass == ConvPass::backward_weight};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return epilogue.in_place(); }
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
  [[nodiscard]] OpPtr with_epilogue(const Epilogue& wanted) const override;

  ConvPass pass;
  ConvShapes shapes;
  Conv2dOptions options;
  /// If set, the weight gradient is float32 whatever the operand dtype. Only CPU kernels support this.
  bool float32_result = false;
};

struct KernelRequest;

/// Returns whether the CPU multiplies the call's operands as bfloat16, and does not widen them first.
bool convolves_in_bfloat16(const Op& call, const KernelRequest& request);

}  // namespace sluice::detail
