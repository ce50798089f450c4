// These operators reduce the values that share an index, in the same order on every run. A maximum or a
// minimum is NaN if any of its values is, and values that tie for it share its gradient evenly. An index that
// is out of range fails the operator, and the next wait throws an error that names it.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// Says how the values that go to one position are combined.
enum class ScatterReduction : std::uint8_t { sum, mean, max, min };

struct ScatterOptions {
  /// Counts the element of `x` among the values of its position. Either way, a position that gets no values
  /// keeps its element.
  bool include_self = true;
};

/// Scatters into a copy of x, as `put_along_axis` does, but reduces the values that go to one position. The
/// indices have x's rank. Outside `axis` they are broadcast to x's shape, and the values are broadcast to
/// them. The result has x's type, so a mean of integers is rounded down.
Array scatter_reduce(const Array& x, const Array& indices, const Array& values, int axis,
                     ScatterReduction reduction, const ScatterOptions& options = {},
                     Where where = Where::current());
/// Works like `scatter_reduce`, but moves whole slices: slice i of `values` along `axis` goes to slice
/// `indices[i]` of x. The indices are a vector. With `sum`, this is PyTorch's `index_add`.
Array index_reduce(const Array& x, const Array& indices, const Array& values, int axis,
                   ScatterReduction reduction, const ScatterOptions& options = {},
                   Where where = Where::current());

/// Sums the rows of `values` (E, ...) by segment, and returns (count, ...). Row i belongs to segment
/// `segments[i]`, from 0 to count − 1, and the rows may be in any order. An empty segment gives 0. In a graph
/// network, the rows are the edges' messages and the segments are their target nodes. Integers and booleans
/// give int64.
Array segment_sum(const Array& values, const Array& segments, std::int64_t count,
                  Where where = Where::current());
/// Works like `segment_sum`, but takes the mean. An empty segment gives 0, and integers give float32.
Array segment_mean(const Array& values, const Array& segments, std::int64_t count,
                   Where where = Where::current());
/// Works like `segment_sum`, but takes the maximum, in the values' type. An empty segment gives 0.
Array segment_max(const Array& values, const Array& segments, std::int64_t count,
                  Where where = Where::current());
/// Works like `segment_sum`, but takes the minimum, in the values' type. An empty segment gives 0.
Array segment_min(const Array& values, const Array& segments, std::int64_t count,
                  Where where = Where::current());

}  // namespace sluice
