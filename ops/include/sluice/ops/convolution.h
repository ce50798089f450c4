#pragma once

#include <sluice/array.h>
#include <sluice/ops/size2.h>

namespace sluice {

struct Conv2dOptions {
  Size2 stride = 1;
  /// Zeros added on each side.
  Size2 padding = 0;
};

/// Cross-correlates x (N, C, H, W) with weight (filters, C, height, width).
Array conv2d(const Array& x, const Array& weight, const Conv2dOptions& options = {},
             Where where = Where::current());

}  // namespace sluice
