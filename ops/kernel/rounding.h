// These helpers round integers up. The counts must not be negative.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

/// Returns how many pieces of `size` are needed to cover `count`.
SLUICE_HOST_DEVICE std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return (count + size - 1) / size;
}

/// Returns the smallest multiple of `size` that is at least `count`.
SLUICE_HOST_DEVICE std::int64_t round_up(std::int64_t count, std::int64_t size) {
  return divide_up(count, size) * size;
}

}  // namespace sluice::detail
