// Every distribution here is built from uniform and normal draws.
#include <sluice/ops/movement.h>
#include <sluice/ops/ordering.h>
#include <sluice/ops/random.h>
#include <sluice/ops/reduction.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/elementwise/domain.h"
#include "ops/elementwise/elementwise.h"
#include "ops/random/random.h"

namespace sluice {
namespace {

using detail::composed;
using detail::Distribution;
using detail::draw;
using detail::require;

constexpr detail::Domain kProbabilities{{0, 1}, "probability", "from 0 to 1"};
constexpr detail::Domain kLargestLogits{{-DBL_MAX, DBL_MAX}, "largest logit", "finite"};

/// Describes the numbers that a floating-point type can represent.
struct FloatFormat {
  int digits;
  int least_exponent;
  double largest;

  static FloatFormat of(DType dtype) {
    if (dtype == DType::float16) return {11, -14, 65504};
    if (dtype == DType::bfloat16) return {8, -126, 0x1.fep127};
    return dtype == DType::float64 ? FloatFormat{53, -1022, DBL_MAX} : FloatFormat{24, -126, FLT_MAX};
  }

  [[nodiscard]] double spacing(double x) const {
    return std::ldexp(1, std::max(std::ilogb(x), least_exponent) - digits + 1);
  }
  [[nodiscard]] double nearest(double x) const { return std::rint(x / spacing(x)) * spacing(x); }
  [[nodiscard]] double at_least(double x) const { return std::ceil(x / spacing(x)) * spacing(x); }
  /// Returns the largest representable number below the one that x rounds to.
  [[nodiscard]] double below(double x) const { return -at_least(-std::nextafter(nearest(x), -DBL_MAX)); }
};

void require_held(std::int64_t least, std::int64_t most, DType dtype) {
  std::int64_t bound = INT64_MAX;
  if (is_floating(dtype)) bound = std::int64_t{1} << FloatFormat::of(dtype).digits;
  if (dtype == DType::int32) bound = INT32_MAX;
  if (dtype == DType::uint8) bound = UINT8_MAX;
  if (dtype == DType::boolean) bound = 1;
  const std::int64_t lowest = size_of(dtype) == 1 ? 0 : -bound - (is_floating(dtype) ? 0 : 1);
  require(least >= lowest && most <= bound, "{} does not hold every integer from {} to {}", to_string(dtype),
          least, most);
}

Array wide_constant(const Array& x) {
  return astype(detail::alias_of(x), promote_types(x.dtype(), DType::float32));
}

/// Draws float64 values from [0, 1), with 48 random bits.
Array fine_rand(const Shape& shape, Device device) {
  const Array high = astype(rand(shape, {.device = device}), DType::float64);
  return high + (rand(shape, {.device = device}) * 0x1p-24);
}

}  // namespace

Array rand(const Shape& shape, const ArrayOptions& options, Where where) {
  Array drawn = draw(Distribution::uniform, shape, options, where);
  if (drawn.dtype() == options.dtype) return drawn;
  return composed("rand", {drawn}, where, [&] {
    return astype(minimum(drawn, FloatFormat::of(options.dtype).below(1)), options.dtype);
  });
}

Array randn(const Shape& shape, const ArrayOptions& options, Where where) {
  return astype(draw(Distribution::normal, shape, options, where), options.dtype, where);
}

Array uniform(double low, double high, const Shape& shape, const ArrayOptions& options, Where where) {
  return composed("uniform", {}, where, [&] {
    require(low <= high, "the range from {} to {} is empty", low, high);
    const FloatFormat format = FloatFormat::of(options.dtype);
    require(low >= -format.largest && high <= format.largest, "the range from {} to {} does not fit {}", low,
            high, to_string(options.dtype));
    const Array unit = draw(Distribution::uniform, shape, options, where);
    const Array drawn = high - low <= FloatFormat::of(unit.dtype()).largest
                            ? (unit * (high - low)) + low
                            : ((unit * ((high / 2) - (low / 2))) + (low / 2)) * 2;
    // Rounding must not leave the range, unless the type has no number in it.
    const double least = format.at_least(low);
    const double most = std::max(format.below(high), least < high ? least : format.nearest(low));
    return astype(clip(drawn, std::min(least, most), most), options.dtype);
  });
}

Array normal(double mean, double deviation, const Shape& shape, const ArrayOptions& options, Where where) {
  return composed("normal", {}, where, [&] {
    require(deviation >= 0, "the deviation must not be negative, but is {}", deviation);
    require(std::isfinite(mean) && std::isfinite(deviation),
            "the mean {} and the deviation {} must be finite", mean, deviation);
    return astype((draw(Distribution::normal, shape, options, where) * deviation) + mean, options.dtype);
  });
}

Array exponential(double mean, const Shape& shape, const ArrayOptions& options, Where where) {
  return composed("exponential", {}, where, [&] {
    require(mean >= 0, "the mean must not be negative, but is {}", mean);
    require(std::isfinite(mean), "the mean {} must be finite", mean);
    return astype(log(1 - draw(Distribution::uniform, shape, options, where)) * -mean, options.dtype);
  });
}

Array randint(std::int64_t low, std::int64_t high, const Shape& shape, const IntegerOptions& options,
              Where where) {
  return composed("randint", {}, where, [&] {
    const std::uint64_t count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
    require(low < high && count <= (std::uint64_t{1} << 32U), "[{}, {}) must hold from 1 to 2^32 integers",
            low, high);
    require_held(low, high - 1, options.dtype);
    return astype(astype(fine_rand(shape, options.device) * count, DType::int64) + low, options.dtype);
  });
}

Array permutation(std::int64_t count, const IntegerOptions& options, Where where) {
  return composed("permutation", {}, where, [&] {
    if (count > 0) require_held(0, count - 1, options.dtype);
    return astype(argsort(fine_rand({count}, options.device)), options.dtype);
  });
}

Array bernoulli(const Array& probabilities, Where where) {
  return composed("bernoulli", {probabilities}, where, [&] {
    const Array chances = detail::checked_in(kProbabilities, "bernoulli", wide_constant(probabilities));
    return rand(chances.shape(), {chances.dtype(), chances.device()}) < chances;
  });
}

Array categorical(const Array& logits, Where where) {
  return composed("categorical", {logits}, where, [&] {
    const Array scores = wide_constant(logits);
    const Array peaks =
        detail::checked_in(kLargestLogits, "categorical", max(scores, {.axes = {-1}, .keepdims = true}));
    // This is the Gumbel-max trick. The noise is kept finite so that a logit of −∞ is never drawn, and the
    // logits are kept small so that the noise is not rounded away.
    const Array noise = log(-log(rand(logits.shape(), {.device = logits.device()}) + 0x1p-26));
    return argmax(scores - peaks - noise, -1);
  });
}

Array dropout(const Array& x, double probability, Where where) {
  return composed("dropout", {x}, where, [&] {
    detail::require_floats({x});
    require(probability >= 0 && probability <= 1, "the probability must be from 0 to 1, but is {}",
            probability);
    if (probability == 0) return x;
    const Array keeps = rand(x.shape(), {.device = x.device()}) > probability;
    return sluice::where(keeps, x, 0) * (probability < 1 ? 1 / (1 - probability) : 0);
  });
}

Array rand_like(const Array& x, Where where) {
  return detail::composed("rand_like", {x}, where, [&] { return rand(x.shape(), {x.dtype(), x.device()}); });
}

Array randn_like(const Array& x, Where where) {
  return detail::composed("randn_like", {x}, where,
                          [&] { return randn(x.shape(), {x.dtype(), x.device()}); });
}

}  // namespace sluice
