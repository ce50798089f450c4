// This file defines the reductions that are composed of other operators.
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include <algorithm>
#include <limits>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"

namespace sluice {
namespace {

using detail::composed;

/// Reverses the ordering of the values, and is its own inverse. Integers use −1 − x, because negation would
/// overflow at the ends of their range.
Array mirrored(const Array& x) {
  if (x.dtype() == DType::boolean) return logical_not(x);
  return is_floating(x.dtype()) ? -x : -1 - x;
}

/// Promotes to at least float32, since 16-bit intermediate values would overflow or lose precision.
Array wide(const Array& x) { return astype(x, promote_types(x.dtype(), DType::float32)); }
Array like(const Array& result, const Array& x) {
  return is_floating(x.dtype()) ? astype(result, x.dtype()) : result;
}

/// Returns a bound b such that squares and two derivatives of a norm stay in range for values from 1/b to b.
double safe_magnitude(const Array& x) { return x.dtype() == DType::float64 ? 0x1p250 : 0x1p30; }

/// Returns the divisor that brings x's largest magnitude along the axes into the safe range, usually 1.
Array safe_scale(const Array& x, const std::vector<int>& axes) {
  if (x.size() == 0) return ones({}, {x.dtype(), x.device()});
  const Array peak = max(abs(detail::alias_of(x)), {axes, true});
  const Array usable = where(logical_and(peak > 0, isfinite(peak)), peak, 1);
  return usable / clip(usable, 1 / safe_magnitude(x), safe_magnitude(x));
}

/// Undoes a `safe_scale`, for a result that may lack the reduced axes.
Array rescaled(const Array& result, const Array& scale) {
  return result * (scale.rank() == 0 ? scale : reshape(scale, result.shape()));
}

/// Returns the square root, with a gradient of 0 at 0.
Array root(const Array& squares) {
  const Array is_zero = squares == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, squares)));
}

Array deviations_of(const Array& x, const VarianceOptions& options) {
  const Array values = wide(x);
  return values - mean(values, {options.axes, true});
}

Array mean_square(const Array& deviations, const VarianceOptions& options) {
  const Array squares = sum(square(deviations), {options.axes, options.keepdims});
  const std::int64_t count = deviations.size() / std::max<std::int64_t>(squares.size(), 1);
  return squares / std::max<std::int64_t>(count - options.ddof, 0);
}

}  // namespace

Array min(const Array& x, const ReduceOptions& options, Where where) {
  return composed("min", {x}, where, [&] { return mirrored(max(mirrored(x), options)); });
}

Array argmin(const Array& x, int axis, Where where) {
  return composed("argmin", {x}, where, [&] { return argmax(mirrored(x), axis); });
}

Array any(const Array& x, const ReduceOptions& options, Where where) {
  return composed("any", {x}, where, [&] { return sum(astype(x, DType::boolean), options) > 0; });
}

Array all(const Array& x, const ReduceOptions& options, Where where) {
  return composed("all", {x}, where, [&] { return sum(logical_not(x), options) == 0; });
}

Array logsumexp(const Array& x, const ReduceOptions& options, Where where) {
  return composed("logsumexp", {x}, where, [&] {
    const Array values = wide(x);
    if (x.size() == 0) return like(log(sum(values, options)), x);
    const Array highest = max(detail::alias_of(values), {options.axes, true});
    const Array shift = sluice::where(isfinite(highest), highest, 0);
    const Array total = sum(exp(values - shift), options);
    const Array is_empty = total == 0;  // All values are −∞, and get no gradient.
    const Array logarithms = sluice::where(is_empty, -std::numeric_limits<double>::infinity(),
                                           log(sluice::where(is_empty, 1, total)));
    return like(logarithms + reshape(shift, logarithms.shape()), x);
  });
}

Array norm(const Array& x, const ReduceOptions& options, Where where) {
  return composed("norm", {x}, where, [&] {
    const Array values = wide(x);
    const Array scale = safe_scale(values, options.axes);
    return like(rescaled(root(sum(square(values / scale), options)), scale), x);
  });
}

Array normalize(const Array& x, int axis, Where where) {
  return composed("normalize", {x}, where, [&] {
    const Array values = wide(x);
    const Array scaled = values / safe_scale(values, {axis});
    const Array squares = sum(square(scaled), {{axis}, true});
    const Array is_zero = squares == 0;
    return like(scaled / sluice::where(is_zero, 1e-12, sqrt(squares + is_zero)), x);
  });
}

Array var(const Array& x, const VarianceOptions& options, Where where) {
  return composed("var", {x}, where, [&] {
    const Array deviations = deviations_of(x, options);
    // Beyond these bounds the variance is out of range anyway, but its gradient is not.
    const Array scale = clip(safe_scale(deviations, options.axes), 1, safe_magnitude(deviations));
    return like(rescaled(mean_square(deviations / scale, options), square(scale)), x);
  });
}

Array stddev(const Array& x, const VarianceOptions& options, Where where) {
  return composed("stddev", {x}, where, [&] {
    const Array deviations = deviations_of(x, options);
    const Array scale = safe_scale(deviations, options.axes);
    return like(rescaled(root(mean_square(deviations / scale, options)), scale), x);
  });
}

Array argmax(const Array& x, Where where) {
  return detail::composed("argmax", {x}, where, [&] { return argmax(reshape(x, {x.size()}), 0); });
}

Array argmin(const Array& x, Where where) {
  return detail::composed("argmin", {x}, where, [&] { return argmin(reshape(x, {x.size()}), 0); });
}

}  // namespace sluice
