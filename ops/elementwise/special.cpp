// These functions are formulas over the element-wise primitives.
#include <sluice/ops.h>

#include <array>
#include <cmath>
#include <numbers>

#include "ops/core/apply.h"
#include "ops/core/tape.h"
#include "ops/expression/formula.h"

namespace sluice {
namespace {

using detail::composed;
using detail::one_pass;
using In = const Array&;

/// Takes a float64 that is at least 0. A small one is moved up to where Stirling's series has converged.
Array log_gamma_of_positive(const Array& x) {
  constexpr int kShift = 10;
  // These are B(2n) / (2n·(2n − 1)) for the Bernoulli numbers B, from the last term to the first.
  constexpr std::array kSeries{1.0 / 156,  -691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                               1.0 / 1260, -1.0 / 360,      1.0 / 12};
  const Array is_small = x < kShift;
  const Array small = where(is_small, x, 1);
  Array skipped = small;
  for (int step = 1; step < kShift; ++step) skipped = skipped * (small + step);
  const Array z = where(is_small, x + kShift, x);
  const Array inverse = 1 / z;
  Array series = zeros_like(z);
  for (const double term : kSeries) series = (series * square(inverse)) + term;
  return ((z - 0.5) * log(z)) - z + (std::log(2 * std::numbers::pi) / 2) + (series * inverse) -
         where(is_small, log(skipped), 0);
}

Array log_gamma(const Array& x) {
  const Array is_negative = x < 0;
  const Array direct = log_gamma_of_positive(where(is_negative, 1 - x, x));
  const Array sine = sin(where(is_negative, x - round(x), 0.5) * std::numbers::pi);
  const Array y = where(is_negative, std::log(std::numbers::pi) - log(abs(sine)) - direct, direct);
  // The two roots are made exact, and keep their slopes.
  return where(isinf(x), INFINITY, y - where((x == 1) | (x == 2), detail::alias_of(y), 0));
}

/// The logarithm of a power of the base is whole. Rounding from float64 sees to that in the narrower types.
Array logarithm(const Array& x, double base) {
  Array y = log(astype(x, DType::float64)) / std::log(base);
  if (x.dtype() != DType::float64) return y;
  const Array fixed = detail::alias_of(y);
  return y + where(isfinite(fixed) & (power(base, round(fixed)) == x), round(fixed) - fixed, 0);
}

}  // namespace

Array rsqrt(const Array& x, Where where) {
  return composed("rsqrt", {x}, where,
                  [&] { return one_pass("rsqrt", [](In a) { return 1 / sqrt(a); }, x); });
}

Array log2(const Array& x, Where where) {
  return composed("log2", {x}, where,
                  [&] { return one_pass("log2", [](In a) { return logarithm(a, 2); }, x); });
}

Array log10(const Array& x, Where where) {
  return composed("log10", {x}, where,
                  [&] { return one_pass("log10", [](In a) { return logarithm(a, 10); }, x); });
}

Array lgamma(const Array& x, Where where) {
  return composed("lgamma", {x}, where, [&] {
    return astype(log_gamma(astype(x, DType::float64)), is_floating(x.dtype()) ? x.dtype() : DType::float32);
  });
}

}  // namespace sluice
