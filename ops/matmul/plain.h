// Computes one element of a GPU's plain matmul. It handles float64 and integers, and is the reference that
// cuBLASLt is checked against.
#pragma once

#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/matmul.h"

namespace sluice::detail {

struct MatmulCell {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  bool transpose_a;
  bool transpose_b;
  Elements a;
  Elements b;
  /// The bias and the addend have null data when absent, and are always floating-point.
  Elements bias;
  Elements addend;
  Elements result;

  /// `row` indexes the rows of all the matrices in the batch together.
  SLUICE_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t matrix = row / rows;
    const std::int64_t left = (matrix * rows * depth) + (row % rows * (transpose_a ? 1 : depth));
    const std::int64_t right = (matrix * depth * columns) + (column * (transpose_b ? depth : 1));
    const std::int64_t left_step = transpose_a ? rows : 1;
    const std::int64_t right_step = transpose_b ? 1 : columns;
    const std::int64_t element = (row * columns) + column;
    const auto multiply = [&]<typename T>(const T* first) {
      double total = bias.data == nullptr ? 0 : convert<double>(bias.as<T>()[column]);
      for (std::int64_t k = 0; k < depth; ++k)
        total += convert<double>(first[left + (k * left_step)]) *
                 convert<double>(b.as<T>()[right + (k * right_step)]);
      if (addend.data != nullptr) total += convert<double>(addend.as<T>()[element]);
      result.as<T>()[element] = convert<T>(total);
    };
    if (result.dtype == DType::float64) return multiply(a.as<double>());
    if (fits_float(result.dtype)) return a.visit(multiply);
    std::uint64_t total = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      total += static_cast<std::uint64_t>(a.get<std::int64_t>(left + (k * left_step))) *
               static_cast<std::uint64_t>(b.get<std::int64_t>(right + (k * right_step)));
    }
    result.set(element, static_cast<std::int64_t>(total));
  }
};

struct PlainMatmul {
  PlainMatmul(Matmul matmul, const KernelRequest& request)
      : op(std::move(matmul)),
        result(request.outputs[0]),
        depth(request.inputs[0].shape[op.transpose_a ? -2 : -1]) {}

  [[nodiscard]] MatmulCell cell(const KernelCall& call, const void* addend) const {
    const DType dtype = result.dtype;
    return {result.shape[-2],        depth,
            result.shape[-1],        op.transpose_a,
            op.transpose_b,          {call.inputs[0], dtype},
            {call.inputs[1], dtype}, {op.epilogue.bias_in(call), dtype},
            {addend, dtype},         {call.outputs[0], dtype}};
  }

  Matmul op;
  TensorType result;
  std::int64_t depth;
};

}  // namespace sluice::detail
