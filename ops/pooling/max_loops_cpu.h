// The max pooling loops are compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>

#include "ops/pooling/windows.h"

namespace sluice::detail {

/// Both loops work on one plane, [row][column][block], and find the first maximum of x in each window. They
/// change only the `written` rows of their result.
struct MaxPoolLoops {
  /// Copies to y the elements of `values` at the positions of the maxima.
  void (*gather)(const PoolWindows& windows, std::int64_t block, IndexRange written, const float* x,
                 const float* values, float* y);
  /// Adds dy to dx at the positions of the maxima.
  void (*scatter)(const PoolWindows& windows, std::int64_t block, IndexRange written, const float* x,
                  const float* dy, float* dx);
};

MaxPoolLoops max_pool_loops();

}  // namespace sluice::detail
