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

Array sort(const Array& x, const SortOptions& options = {}, Where where = Where::current());
/// Returns the int64 indices that sort x.
Array argsort(const Array& x, const SortOptions& options = {}, Where where = Where::current());

struct TopKOptions {
  int axis = -1;
  /// If this is false, the smallest values are returned.
  bool largest = true;
};

struct TopK {
  Array values;
  Array indices;
};

/// Returns the `k` largest values, the largest first, and their int64 indices.
TopK topk(const Array& x, std::int64_t k, const TopKOptions& options = {}, Where where = Where::current());

}  // namespace sluice
