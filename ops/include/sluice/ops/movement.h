// These operators move values and compute nothing.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// Returns a view of `x` under another shape, in which one size may be -1. A write to either shows in both.
Array reshape(const Array& x, const Shape& shape, Where where = Where::current());
/// Keeps the first axis and merges the others.
Array flatten(const Array& x, Where where = Where::current());
/// These reshapes add an axis of size 1, at position `axis` of the result, or drop such an axis.
Array expand_dims(const Array& x, int axis, Where where = Where::current());
Array squeeze(const Array& x, int axis, Where where = Where::current());
/// Repeats `x` to fill `shape`, by the rules of broadcasting.
Array broadcast_to(const Array& x, const Shape& shape, Where where = Where::current());

/// Returns a new array with the same values.
Array copy(const Array& x, Where where = Where::current());
/// Returns `x` itself if it is on `device`, or else a copy on that device.
Array to_device(const Array& x, Device device, Where where = Where::current());
/// Returns `x` itself if it has this type, or else a converted copy. Floats become integers by rounding
/// towards zero, clamped to the integer range, with NaN as 0. Any value but 0 becomes true.
Array astype(const Array& x, DType dtype, Where where = Where::current());

}  // namespace sluice
