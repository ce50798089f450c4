#pragma once

#include <cstdint>

#include "ops/comm/codec.h"
#include "ops/cuda/pack.h"

namespace sluice::detail::cuda {

struct CopyFloats {
  Packs packs;
  const float* from;
  float* to;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    packs.write(to, index, packs.read(from, index));
  }
};

/// Zeroes the padding after some arrays of a flat buffer, using `kFlatUnit` items for each array.
struct ClearGaps {
  static constexpr int kMost = 64;

  Fixed<std::int64_t, kMost> ends;
  float* flat;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t end = ends[static_cast<int>(item / kFlatUnit)];
    if ((end % kFlatUnit) + (item % kFlatUnit) < kFlatUnit) flat[end + (item % kFlatUnit)] = 0;
  }
};

}  // namespace sluice::detail::cuda
