#pragma once

#include <cstdint>

#include "ops/kernel/elements.h"

namespace sluice::detail::cuda {

struct FillWith {
  double value;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const { result.set(element, value); }
};

}  // namespace sluice::detail::cuda
