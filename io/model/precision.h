// Chooses the dtype in which an importer computes an operator that it composes from several Sluice operators.
#pragma once

#include <sluice/ops/movement.h>

namespace sluice::detail {

/// Promotes 16-bit floats to float32, as an intermediate may overflow where the result does not. Integers
/// become float64, as float32 rounds those above 2^24.
inline Array to_compute_dtype(const Array& x) {
  return astype(x, is_floating(x.dtype()) ? promote_types(x.dtype(), DType::float32) : DType::float64);
}

/// Converts only non-floats, for a single floating-point operator, which widens 16-bit floats by itself.
inline Array as_floats(const Array& x) { return is_floating(x.dtype()) ? x : to_compute_dtype(x); }

}  // namespace sluice::detail
