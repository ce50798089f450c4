// These operators reduce the values along some axes.
#pragma once

#include <sluice/array.h>

#include <concepts>
#include <vector>

namespace sluice {

struct ReduceOptions {
  /// These axes are reduced. A negative axis counts from the end, and an empty list means all axes.
  std::vector<int> axes{};
  /// Keeps the reduced axes, with size 1.
  bool keepdims = false;
};

/// These return the sum or the product. Integers and booleans give int64.
Array sum(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array prod(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// These return the largest or the smallest value, or NaN if any value is NaN. Values that tie share the
/// gradient.
Array max(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array min(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// These return whether any value, or every value, is nonzero.
Array any(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array all(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());

/// Returns the mean. Here and in `logsumexp`, `var` and `stddev`, integers and booleans give float32.
Array mean(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// Returns log(sum(eˣ)), without overflow.
Array logsumexp(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// Returns the Euclidean (L2) norm, even where the squares are out of range. Its gradient at 0 is 0, whereas
/// that of `sqrt(sum(square(x)))` is NaN.
Array norm(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// Divides `x` by its `norm` along `axis`, or by 1e-12 if the norm is 0.
Array normalize(const Array& x, int axis = -1, Where where = Where::current());

struct VarianceOptions {
  /// See `ReduceOptions`.
  std::vector<int> axes{};
  bool keepdims = false;
  /// The sum of squared deviations is divided by their count minus `ddof`.
  int ddof = 0;
};

/// These return the variance, or its square root. By default they divide by the count; PyTorch's are `{.ddof
/// = 1}`.
Array var(const Array& x, const VarianceOptions& options = {}, Where where = Where::current());
Array stddev(const Array& x, const VarianceOptions& options = {}, Where where = Where::current());

/// These return the int64 index of the first extreme along `axis`, or of the first NaN.
Array argmax(const Array& x, int axis, Where where = Where::current());
Array argmin(const Array& x, int axis, Where where = Where::current());
/// These return the index of the first extreme among all the elements, in row-major order.
Array argmax(const Array& x, Where where = Where::current());
Array argmin(const Array& x, Where where = Where::current());

namespace detail {
/// In PyTorch, `var(x, true)` asks for the unbiased estimate.
template <typename T>
concept AxisNumber = std::integral<T> && !std::same_as<T, bool>;
}  // namespace detail

/// These reduce one axis, as in `sum(x, 1)`. `norm` has no such form, as NumPy and PyTorch read that number
/// as the order.
template <detail::AxisNumber Axis>
Array sum(const Array& x, Axis axis, Where where = Where::current()) {
  return sum(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array prod(const Array& x, Axis axis, Where where = Where::current()) {
  return prod(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array max(const Array& x, Axis axis, Where where = Where::current()) {
  return max(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array min(const Array& x, Axis axis, Where where = Where::current()) {
  return min(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array any(const Array& x, Axis axis, Where where = Where::current()) {
  return any(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array all(const Array& x, Axis axis, Where where = Where::current()) {
  return all(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array mean(const Array& x, Axis axis, Where where = Where::current()) {
  return mean(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array logsumexp(const Array& x, Axis axis, Where where = Where::current()) {
  return logsumexp(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array var(const Array& x, Axis axis, Where where = Where::current()) {
  return var(x, {.axes = {static_cast<int>(axis)}}, where);
}
template <detail::AxisNumber Axis>
Array stddev(const Array& x, Axis axis, Where where = Where::current()) {
  return stddev(x, {.axes = {static_cast<int>(axis)}}, where);
}

}  // namespace sluice
