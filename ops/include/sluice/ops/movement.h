// Operators that move values and compute nothing.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// The same values under another shape, in which one size may be -1. The result shares `x`'s
/// storage, except that it may be a copy if `x` has rank 4, since images are often stored in
/// another order.
Array reshape(const Array& x, const Shape& shape, Where where = Where::current());
/// Keeps the first axis and merges the others.
Array flatten(const Array& x, Where where = Where::current());
Array broadcast_to(const Array& x, const Shape& shape, Where where = Where::current());

/// A new array with the same values.
Array copy(const Array& x, Where where = Where::current());
/// `x` itself if it is on `device`, else a copy there.
Array to_device(const Array& x, Device device, Where where = Where::current());
/// `x` itself if it has that type, else a converted copy. Floats are rounded towards zero and
/// clamped to the integers' range; NaN becomes 0.
Array astype(const Array& x, DType dtype, Where where = Where::current());

}  // namespace sluice
