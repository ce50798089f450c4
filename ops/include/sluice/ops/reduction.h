// These operators reduce the values along some axes.
#pragma once

#include <sluice/array.h>

#include <vector>

namespace sluice {

struct ReduceOptions {
  /// These axes are reduced. A negative axis counts from the end, and an empty list means all axes.
  std::vector<int> axes{};
  /// Keeps the reduced axes, with size 1.
  bool keepdims = false;
};

/// Integers and booleans give int64.
Array sum(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array prod(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// These return NaN if any value is NaN. Values that tie share the gradient.
Array max(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array min(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// These return whether any value, or every value, is nonzero.
Array any(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array all(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());

/// With these, and with `var` and `stddev`, integers and booleans give float32.
Array mean(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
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

Array var(const Array& x, const VarianceOptions& options = {}, Where where = Where::current());
Array stddev(const Array& x, const VarianceOptions& options = {}, Where where = Where::current());

/// These return the int64 index of the first extreme along `axis`, or of the first NaN.
Array argmax(const Array& x, int axis, Where where = Where::current());
Array argmin(const Array& x, int axis, Where where = Where::current());

}  // namespace sluice
