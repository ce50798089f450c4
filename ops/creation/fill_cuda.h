#pragma once

#include <cstdint>

#include "ops/kernel/elements.h"

namespace sluice::detail::cuda {

/// Writes `value`, or multiples of `step` if that is not 0.
struct FillWith {
  double value;
  double step;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    result.set(element, step == 0 ? value : static_cast<double>(element) * step);
  }
};

}  // namespace sluice::detail::cuda
