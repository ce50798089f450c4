#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"
#include "ops/random/philox.h"

namespace sluice::detail::cuda {

/// Each work item computes one Philox block of four values.
template <typename T>
struct DrawRandom {
  bool normal;
  std::uint64_t offset;
  std::int64_t size;
  const std::int64_t* key;
  T* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t block) const {
    const auto seed = static_cast<std::uint64_t>(key[0]);
    const auto draw = static_cast<std::uint64_t>(key[1]) + offset;
    random_block(normal, seed, draw, block, size, result);
  }
};

}  // namespace sluice::detail::cuda
