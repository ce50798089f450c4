#pragma once

#include <cstdint>

#include "ops/core/host_device.h"

namespace sluice::detail {

SLUICE_HOST_DEVICE float convert(std::int64_t x) { return static_cast<float>(x); }

/// Rounds towards zero. Unlike C++'s own conversion, it is defined for every float.
SLUICE_HOST_DEVICE std::int64_t convert(float x) {
  if (x >= 0x1p63F) return INT64_MAX;
  if (x <= -0x1p63F) return INT64_MIN;
  return x == x ? static_cast<std::int64_t>(x) : 0;  // NOLINT(misc-redundant-expression): false for NaN
}

}  // namespace sluice::detail
