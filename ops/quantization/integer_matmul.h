// This is the exact matmul of 8-bit operands with zero points, which quantized model files call.
#pragma once

#include "ops/convolution/packed.h"

namespace sluice::detail {

/// Returns (a − a_zero)·(b − b_zero) in int32, for uint8 operands that broadcast as in `matmul`. The zero
/// points are integers that broadcast to their operands.
Array integer_matmul(const Array& a, const Array& a_zero, const Array& b, const Array& b_zero);

/// (b (depth, columns)) -> the bytes of its panels. Each holds its columns' sums, and then rows of words,
/// with four elements of a column in a word.
struct PackIntegerMatrix final : Packing {
  explicit PackIntegerMatrix(const TensorType& b);
  [[nodiscard]] std::string_view name() const override { return "pack_integer_matrix"; }
  [[nodiscard]] bool depends_on_input_shape() const override { return false; }
};

/// (a (rows, depth), the packed b, a's int32 zero point, b's int32 zero points (columns)) -> int32 sums. Only
/// the CPU has it.
struct IntegerMatmul final : Op {
  [[nodiscard]] std::string_view name() const override { return "integer_matmul"; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[3].with(Shape{inputs[0].shape[0], inputs[3].shape[0]})};
  }
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override {
    return 2 * static_cast<double>(inputs[0].shape.size()) * static_cast<double>(inputs[3].shape[0]);
  }
};

}  // namespace sluice::detail
