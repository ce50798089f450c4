#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

/// Returns whether `candidate` replaces `best` in a scan for the first maximum. The first NaN always wins.
template <typename T>
SLUICE_HOST_DEVICE bool beats(T candidate, T best) {
  const bool is_number = best == best;  // NOLINT(misc-redundant-expression): false for NaN
  const bool is_within = candidate <= best;
  return is_number && !is_within;
}

/// Returns the index of the first maximum among `count` values that are `stride` elements apart.
template <typename T>
SLUICE_HOST_DEVICE std::int64_t first_maximum(const T* values, std::int64_t count, std::int64_t stride) {
  std::int64_t best = 0;
  for (std::int64_t i = 1; i < count; ++i) {
    if (beats(values[i * stride], values[best * stride])) best = i;
  }
  return best;
}

}  // namespace sluice::detail
