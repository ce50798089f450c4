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

}  // namespace sluice::detail::cuda
