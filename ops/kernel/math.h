// The kernels of both devices share these functions. On the CPU, the float versions have no calls or
// branches, so that a loop over them is vectorised.
#pragma once

#include <cmath>

#include "ops/kernel/half.h"

namespace sluice::detail {

SLUICE_HOST_DEVICE double exp_of(double x) { return std::exp(x); }

/// Returns eˣ to within two units in the last place (ULP).
SLUICE_HOST_DEVICE float exp_of(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // x = n·ln 2 + r. Adding `kRounder` leaves the nearest whole n in the lowest bits.
  constexpr float kRounder = 0x1.8p23F;
  const bool vanishes = x < -104.0F;
  const float capped = x > 89.0F ? 89.0F : x;
  const float bounded = vanishes ? 0.0F : capped;
  const float shifted = (bounded * 1.44269504F) + kRounder;
  const float n = shifted - kRounder;
  const float r = (bounded - (n * 0.693359375F)) + (n * 2.12194440e-4F);
  float series = (r * (1.0F / 5040)) + (1.0F / 720);
  series = (((series * r) + (1.0F / 120)) * r) + (1.0F / 24);
  series = (((series * r) + (1.0F / 6)) * r) + 0.5F;
  series = (((series * r) + 1.0F) * r) + 1.0F;
  // 2^n is applied in two halves, as it may itself be out of range.
  const std::uint32_t exponents = bits_of(shifted) - bits_of(kRounder) + 254U;
  const std::uint32_t half = exponents >> 1U;
  const float result = series * float_of(half << 23U) * float_of((exponents - half) << 23U);
  return vanishes ? 0.0F : result;
#endif
}

template <typename T>
SLUICE_HOST_DEVICE T sigmoid_of(T x) {
  return 1 / (1 + exp_of(-x));
}

template <typename T>
SLUICE_HOST_DEVICE T normal_density(T x) {
  return static_cast<T>(0.3989422804014327) * exp_of(x * x / -2);
}

SLUICE_HOST_DEVICE double normal_cdf(double x) { return std::erfc(x * -0.7071067811865476) / 2; }

/// Uses formula 26.2.17 of Abramowitz and Stegun, which is accurate to 1e-7.
SLUICE_HOST_DEVICE float normal_cdf(float x) {
  const float t = 1 / (1 + (0.2316419F * std::fabs(x)));
  float series = (((1.330274429F * t) - 1.821255978F) * t) + 1.781477937F;
  series = (((series * t) - 0.356563782F) * t) + 0.319381530F;
  const float tail = normal_density(x) * series * t;
  return x < 0 ? tail : 1 - tail;
}

template <typename T>
SLUICE_HOST_DEVICE bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

}  // namespace sluice::detail
