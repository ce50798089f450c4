#pragma once

#include <vector>

#include "ops/elementwise/epilogue.h"

namespace sluice::detail {

/// (a, b, epilogue operands) -> a·b, where a and b may each be read transposed. The result is (M, N), and K
/// may be 0. If `batched`, a, b and the result have the same batch size, and there is no epilogue. The bias
/// of `linear` is the only part of an epilogue that has a gradient.
struct Matmul final : OpWithEpilogue {
  Matmul(bool first, bool second, bool stacks = false)
      : transpose_a(first), transpose_b(second), batched(stacks) {}
  [[nodiscard]] std::string_view name() const override { return "matmul"; }
  void describe(Attributes& attributes) const override;
  /// A matmul that reads its first operand transposed is taken to compute a weight gradient.
  [[nodiscard]] Traits traits() const override {
    return {.precision = Precision::low,
            .weight_gradient = transpose_a && !batched,
            .strided_inputs = slots(0, 1)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return epilogue.in_place(); }
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
  [[nodiscard]] OpPtr with_epilogue(const Epilogue& wanted) const override {
    return batched ? nullptr : copy_with(*this, wanted);
  }

  bool transpose_a;
  bool transpose_b;
  bool batched;
};

/// Makes a kernel that knows no strides. A view that is only a transpose becomes a flag of the operator.
std::unique_ptr<Kernel> make_with_transposes(const Op& op, const KernelRequest& request,
                                             const KernelFactory& make);

/// Computes `matmul` for operands with at least two axes, optionally transposing the last two axes of b.
Array matmul_nd(const Array& a, const Array& b, bool transpose_b);

}  // namespace sluice::detail
