// Only graph passes create these operators, and only for the CPU.
#pragma once

#include "ops/convolution/packed.h"
#include "ops/cpu/instructions.h"
#include "ops/expression/fused.h"
#include "ops/matmul/matmul.h"

namespace sluice::detail {

/// Returns whether a matmul is left to oneDNN's AMX kernels. A smaller one would not repay their setup.
inline bool suits_amx(DType dtype, double flops) {
  return dtype == DType::bfloat16 && flops >= 0x1p22 && has_amx();
}

/// (the matmul's inputs, the tail's inputs but its first) -> the tail's results, or without a tail the
/// product. The tail takes each part of the product as its first input, while that part is in the L1 cache.
struct FusedMatmul final : Op {
  /// The matmul is not batched, and takes `inputs`.
  FusedMatmul(const Matmul& plain, std::span<const TensorType> inputs)
      : matmul(plain),
        matmul_inputs(inputs.size()),
        product(plain.infer(inputs)[0]),
        work(plain.flops(inputs)) {}

  [[nodiscard]] std::string_view name() const override { return "matmul"; }
  void describe(Attributes& attributes) const override {
    matmul.describe(attributes);
    if (packs_b) attributes.add("packed", 1);
    if (tail != nullptr) tail->describe(attributes);
  }
  [[nodiscard]] Traits traits() const override {
    return {.strided_inputs = (packs_b ? slots(0) : slots(0, 1)) | (kAllSlots << matmul_inputs)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> /*inputs*/) const override {
    return tail != nullptr ? tail->infer({}) : std::vector{product};
  }
  [[nodiscard]] Slots in_place(std::size_t output) const override {
    return tail != nullptr ? (tail->in_place(output) >> 1U) << matmul_inputs : matmul.in_place(output);
  }
  [[nodiscard]] double flops(std::span<const TensorType> /*inputs*/) const override { return work; }

  Matmul matmul;
  std::size_t matmul_inputs;
  TensorType product;
  double work;
  /// b is constant, and is packed once. See `KernelNeeds::packing`.
  bool packs_b = false;
  /// The tail's domain has the size of the product, and none of its results is reduced.
  std::shared_ptr<const Fused> tail{};
};

/// (b) -> the bytes of the panels that the blocked GEMM reads.
struct PackMatrix final : Packing {
  PackMatrix(const TensorType& b, bool is_transposed);

  [[nodiscard]] std::string_view name() const override { return "pack_matrix"; }
  void describe(Attributes& attributes) const override { attributes.add("transposed", transposed ? 1 : 0); }
  [[nodiscard]] bool depends_on_input_shape() const override { return false; }
  [[nodiscard]] bool is_permutation() const override { return true; }

  bool transposed;
};

}  // namespace sluice::detail
