// Lists an option of a pooling or a convolution, which has one size for each spatial axis.
#pragma once

#include <sluice/ops/sizes.h>
#include <sluice/shape.h>

namespace sluice::detail {

inline Shape per_axis(int size) { return {size}; }
inline Shape per_axis(Size2 size) { return {size.height, size.width}; }
inline Shape per_axis(Size3 size) { return {size.depth, size.height, size.width}; }

}  // namespace sluice::detail
