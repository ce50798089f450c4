// This file expresses a row-major matmul in the column-major terms of cuBLASLt.
#pragma once

#include <sluice/shape.h>

#include <algorithm>
#include <cstdint>

#include "ops/matmul/matmul.h"

namespace sluice::detail::cuda {

/// Describes a dense matrix, whose leading dimension is `rows`.
struct ColumnMajorMatrix {
  std::int64_t rows;
  std::int64_t columns;
  /// If set, the GEMM reads the matrix transposed.
  bool transposed = false;
};

/// Read as column-major, a row-major matrix is its own transpose, and (a·b)ᵀ = bᵀ·aᵀ. So `left` is
/// the operator's b and `right` is its a, and the bias has one entry for each row of `result`.
struct ColumnMajorGemm {
  ColumnMajorMatrix left;
  ColumnMajorMatrix right;
  ColumnMajorMatrix result;
  /// This is the batch size. The matrices of each operand are stored one after another.
  std::int64_t count;
};

inline ColumnMajorGemm column_major_gemm(const Matmul& op, const Shape& a, const Shape& b,
                                         const Shape& result) {
  return {.left = {b[-1], b[-2], op.transpose_b},
          .right = {a[-1], a[-2], op.transpose_a},
          .result = {result[-1], result[-2]},
          .count = op.batched ? result.size() / (result[-1] * result[-2]) : 1};
}

/// Returns whether cuBLASLt's algorithm 66 may compute this GEMM wrongly with a split-K factor of `splits`.
/// CUDA's release notes list these bugs as 6580689 and CUB-9572.
inline bool algorithm_66_miscomputes(const ColumnMajorGemm& gemm, DType dtype, std::int64_t splits) {
  constexpr std::int64_t kStage = 8;  // This divides every stage size.
  const std::int64_t depth = gemm.left.transposed ? gemm.left.rows : gemm.left.columns;
  if (splits > 1 && depth % splits != 0 && depth / splits % kStage == 0) return true;
  const std::int64_t longest = std::max({gemm.left.rows, gemm.right.rows, gemm.result.rows});
  return longest * static_cast<std::int64_t>(size_of(dtype)) > INT32_MAX;
}

/// Returns whether algorithm 66 may be wrong while another stream's kernel uses Tensor Memory, which compute
/// capabilities 10.x and 11.x have. CUDA's release notes list this bug as 5807900. `version` is the result of
/// `cublasLtGetVersion`.
inline bool algorithm_66_races(int compute_major, std::size_t version) {
  const auto within = [version](std::size_t first, std::size_t fixed) {
    return version >= first && version < fixed;
  };
  return (compute_major == 10 || compute_major == 11) && (within(120800, 120805) || within(120900, 120902) ||
                                                          within(130000, 130101) || within(130200, 130202));
}

}  // namespace sluice::detail::cuda
