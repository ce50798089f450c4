// NCCL's maximum and minimum of floats drop NaN. So GPUs reduce integers that have the floats' order.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

/// Converts floats to signed integers of the same width and order, with -0 below +0, or converts them back:
/// flipping a negative number's non-sign bits is its own inverse. `from` may be `to`.
struct OrderKeys {
  /// A NaN converts to the extreme integer that wins the reduction. Both extremes convert back to NaN.
  enum class Direction : std::uint8_t { for_maximum, for_minimum, back };

  const void* from;
  void* to;
  bool is_float64;
  Direction direction;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    if (is_float64) {
      convert<std::int64_t>(index, INT64_MAX, 0x7FF0000000000000);
    } else {
      convert<std::int32_t>(index, INT32_MAX, 0x7F800000);
    }
  }

  template <typename Int>
  SLUICE_HOST_DEVICE void convert(std::int64_t index, Int largest, Int infinity) const {
    const Int bits = static_cast<const Int*>(from)[index];
    Int key = bits < 0 ? bits ^ largest : bits;
    if (direction != Direction::back && (bits & largest) > infinity)
      key = direction == Direction::for_maximum ? largest : ~largest;
    static_cast<Int*>(to)[index] = key;
  }
};

}  // namespace sluice::detail
