#pragma once

#include <cstdint>

#include "ops/core/host_device.h"

namespace sluice::detail::cuda {

template <typename T>
struct FillWith {
  T value;
  T* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const { result[element] = value; }
};

}  // namespace sluice::detail::cuda
