// The pooling loops are compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/pooling/pooling.h"

namespace sluice::detail {

/// Tabulates a `PoolAxis`, whose formulas divide.
struct AxisTable {
  explicit AxisTable(const PoolAxis& axis);

  /// These have an entry for each window. An average gives each element this share.
  std::vector<IndexRange> elements;
  std::vector<double> shares;
  /// This has an entry for each element.
  std::vector<IndexRange> windows;
};

/// Describes one plane, [row][column][block].
struct PoolPlane {
  AxisTable rows;
  AxisTable columns;
  std::int64_t block;
};

/// Computes the `written` rows of one plane of `out`. Only max pooling reads `x`.
using PoolLoop = void (*)(const PoolPlane& plane, IndexRange written, const void* in, const void* x,
                          void* out);

PoolLoop pool_loop(const Pool& op, DType dtype);

}  // namespace sluice::detail
