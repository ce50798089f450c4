// This file has the index arithmetic for kernels that broadcast, reorder or reduce, on either device.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

/// Iterates over nested axes, the last one fastest, through up to two strided operands. There is always at
/// least one axis, and axes that can be iterated as one have been coalesced.
struct StridedWalk {
  static constexpr int kMaxAxes = 8;
  struct Offsets {
    std::int64_t first;
    std::int64_t second;
  };

  int axes = 0;
  std::int64_t size[kMaxAxes] = {};  // NOLINT(modernize-avoid-c-arrays): also compiled for the GPU
  Offsets stride[kMaxAxes] = {};     // NOLINT(modernize-avoid-c-arrays)

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t steps() const {
    std::int64_t product = 1;
    for (int axis = 0; axis < axes; ++axis) product *= size[axis];
    return product;
  }

  /// Returns the operands' element offsets at a step of the iteration.
  [[nodiscard]] SLUICE_HOST_DEVICE Offsets at(std::int64_t step) const {
    Offsets offsets{0, 0};
    for (int axis = axes - 1; axis >= 0; --axis) {
      const std::int64_t index = axis == 0 ? step : step % size[axis];
      if (axis != 0) step /= size[axis];
      offsets.first += index * stride[axis].first;
      offsets.second += index * stride[axis].second;
    }
    return offsets;
  }
};

}  // namespace sluice::detail
