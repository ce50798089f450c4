// Defines the GPU programs that generate a testbed's inputs and compare its results. They are as simple as a
// kernel can be, since every trial trusts them.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/cuda/grid.h"
#include "ops/kernel/elements.h"
#include "ops/random/philox.h"

namespace sluice::detail::cuda {

struct FillWithNoise {
  std::uint64_t seed;
  double low;
  double high;
  bool whole;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    const double unit = unit_float(philox(seed, static_cast<std::uint64_t>(element), 0).word[0]);
    const double value = low + ((high - low) * unit);
    result.set(element, whole ? floor(value) : value);
  }
};

/// Each thread compares its share of the elements, and writes the four fields of a `Deviation`.
struct CompareElements {
  std::int64_t size;
  std::int64_t stride;
  std::int64_t threads;
  Elements result;
  Elements reference;
  Fixed<double, 4>* shares;

  SLUICE_HOST_DEVICE void operator()(std::int64_t thread) const {
    Fixed<double, 4> share{};
    for (std::int64_t element = thread; element < size; element += threads) {
      const auto value = result.get<double>(element);
      const bool is_compared = stride == 1 || element % stride == 0;
      const double expected = is_compared ? reference.get<double>(element) : 0;
      const double error = is_compared ? value - expected : 0 * value;
      share[0] += error * error;
      share[1] += expected * expected;
      share[2] = fmax(share[2], fabs(error));
      share[3] = fmax(share[3], fabs(expected));
    }
    shares[thread] = share;
  }
};

}  // namespace sluice::detail::cuda
