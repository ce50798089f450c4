// These operators scan or sort along one axis.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// Returns the cumulative sum. Integers and booleans give int64.
Array cumsum(const Array& x, int axis, Where where = Where::current());

/// Sorting is stable, and takes NaN as larger than any number.
struct SortOptions {
  int axis = -1;
  bool descending = false;
};

/// Returns the values sorted along an axis.
Array sort(const Array& x, const SortOptions& options = {}, Where where = Where::current());
/// Returns the int64 indices that sort x.
Array argsort(const Array& x, const SortOptions& options = {}, Where where = Where::current());

struct SearchOptions {
  /// Gives the place after equal elements, instead of the one before them.
  bool right = false;
};

/// Returns, for each value, the int64 place at which it would keep the vector `sorted` in ascending order.
/// If `sorted` is (..., n), each of its rows serves the same row of `values` (..., m).
Array searchsorted(const Array& sorted, const Array& values, const SearchOptions& options = {},
                   Where where = Where::current());

/// Holds the results of `unique_all`.
struct Unique {
  /// Holds the distinct values in ascending order. All NaNs count as one.
  Array values;
  /// These hold the flat index of each value's first occurrence, and the number of its occurrences.
  Array indices;
  Array counts;
  /// Has x's shape, and holds each element's index in `values`.
  Array inverse;
};

/// These return the distinct values of x, which `unique_all` also locates and counts. The results' sizes
/// depend on the values, so both wait, and are an error in a graph.
Array unique(const Array& x, Where where = Where::current());
Unique unique_all(const Array& x, Where where = Where::current());

struct TopKOptions {
  int axis = -1;
  /// If this is false, the smallest values are returned.
  bool largest = true;
};

/// Holds the results of `topk`.
struct TopK {
  Array values;
  Array indices;
};

/// Returns the `k` largest values, the largest first, and their int64 indices.
TopK topk(const Array& x, std::int64_t k, const TopKOptions& options = {}, Where where = Where::current());

}  // namespace sluice
