#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "ops/optimizer/row_sparse.h"

namespace sluice::detail {

/// Keeps the row-sparse gradients of a step's micro-batches in a list, since summing them into an array of
/// the table's size would take time in proportion to the table. The list is the host's, so a graph that is
/// traced once must both fill and empty it.
class AccumulatedRows : public std::enable_shared_from_this<AccumulatedRows> {
 public:
  explicit AccumulatedRows(Array table) : table_(std::move(table)) {}

  void add(const RowSparse& gradient);
  /// Empties the list, and returns its coalesced sum times `scale`, plus `last`. Either may be undefined, and
  /// so is the result if there is nothing to sum.
  RowSparse take(const RowSparse& last, const Array& scale);

  /// Returns the list for a checkpoint, whose arrays have fixed shapes. The first is the dense sum, as a
  /// matrix with one more column that is not 0 in the listed rows. The second counts the entries besides one
  /// for each such row, on which the rounding of the gradient's norm depends.
  [[nodiscard]] std::pair<Array, Array> saved() const;
  /// These restore the two arrays, in this order.
  void restore_table(const Array& saved);
  void restore_padding(const Array& saved);

 private:
  Array table_;
  std::vector<RowSparse> terms_;
};

}  // namespace sluice::detail
