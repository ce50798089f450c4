// These two forms of float32 GEMM serve the convolutions. blocked_gemm_cpu.h has the general one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "ops/elementwise/epilogue.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail {

/// Describes c (rows, columns) = a·b, or c += a·b if `accumulates`. b (depth, columns) and c are row-major.
/// `rows` must be a multiple of 4, and `columns` a multiple of 16.
struct StridedGemm {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t a_row_stride;
  std::int64_t a_depth_stride;
  bool accumulates;
};

/// Describes the GEMM of some rows of a with one packed panel of weights.
struct PackedGemm {
  /// Each row is read in runs of `run_length` floats, at the offsets `runs` from its start.
  std::span<const float* const> rows;
  std::span<const std::int64_t> runs;
  std::int64_t run_length;
  const float* panel;
  /// This is the number of filters in the panel, excluding padding.
  std::int64_t columns;
  float* result;
  /// This is the row stride of both the result and the addend.
  std::int64_t result_stride;
  BoundEpilogue epilogue;
  /// Points to the next panel, which is prefetched during this GEMM.
  const float* coming;
};

struct GemmLoops {
  std::int64_t lanes;
  /// This is the number of columns in a full panel.
  std::int64_t panel_width;

  void (*strided)(const StridedGemm& sizes, const float* a, const float* b, float* c);
  void (*packed)(const PackedGemm& work);

  [[nodiscard]] std::int64_t padded(std::int64_t filters) const { return round_up(filters, lanes); }
  [[nodiscard]] std::int64_t panels(std::int64_t filters) const { return divide_up(filters, panel_width); }
  /// Returns the number of filters in the panel that starts at filter `first`.
  [[nodiscard]] std::int64_t columns(std::int64_t filters, std::int64_t first) const {
    return std::min(panel_width, filters - first);
  }
};

/// Returns the loops for the best instruction set of this CPU.
const GemmLoops& gemm_loops();

}  // namespace sluice::detail
