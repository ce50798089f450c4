// These functions resample one axis with `take`. Each output depends on only a few inputs.
#pragma once

#include <sluice/array.h>

#include <vector>

#include "ops/pooling/windows.h"

namespace sluice::detail {

/// These return the first maximum, or the sum, of each range along `axis`, which must be negative.
Array maxima_of(const Array& x, int axis, const std::vector<IndexRange>& ranges);
Array sums_of(const Array& x, int axis, const std::vector<IndexRange>& ranges);

/// Interpolates linearly along the negative `axis`, at positions from 0 to its last index.
Array interpolated_at(const Array& x, int axis, const std::vector<double>& places);

/// Multiplies each slice along the negative `axis` by its factor.
Array scaled(const Array& x, int axis, const std::vector<double>& factors);

}  // namespace sluice::detail
