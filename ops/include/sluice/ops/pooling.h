// Pooling over the last two axes of (N, C, H, W). Output sizes are rounded down.
#pragma once

#include <sluice/array.h>
#include <sluice/ops/size2.h>

#include <optional>

namespace sluice {

struct Pool2dOptions {
  Size2 window = 2;
  /// The window's size, if unset.
  std::optional<Size2> stride{};
  /// On each side; less than the window.
  Size2 padding = 0;
};

/// Padding is ignored. The gradient goes to the first maximum of each window.
Array max_pool2d(const Array& x, const Pool2dOptions& options = {}, Where where = Where::current());
/// Padding counts as zeros.
Array avg_pool2d(const Array& x, const Pool2dOptions& options = {}, Where where = Where::current());
/// The mean of each channel, as (N, C, 1, 1).
Array global_avg_pool2d(const Array& x, Where where = Where::current());

}  // namespace sluice
