// A row-sparse array is 0 outside a few rows, as the gradient of an embedding table is. The number of its
// entries depends on shapes alone, and not on how many rows are distinct, so a compiled step can plan it.
#pragma once

#include <cstdint>
#include <span>

#include "ops/core/op.h"

namespace sluice::detail {

/// Marks an entry that is only padding. It sorts after every row, and a double holds it exactly.
inline constexpr std::int64_t kNoRow = std::int64_t{1} << 62U;

/// `values[i]` is a term of row `rows[i]`. The rows are an int64 vector, in any order, and may repeat.
struct RowSparse {
  Array rows;
  Array values;
};

/// Returns the shape of `count` rows of a table.
Shape shape_of_rows(const Shape& table, std::int64_t count);
/// Checks a user's rows and values against a table's shape, and flattens the axes of the rows.
RowSparse checked_rows(const Array& rows, const Array& values, const Shape& table);
/// Returns an array with every row of `dense`.
RowSparse all_rows(const Array& dense);
/// Returns an array of zeros for this table, whose `count` entries are all padding.
RowSparse padding_rows(const Array& table, std::int64_t count);
/// Returns the sum of one or more arrays, which has the entries of each.
RowSparse concatenate_rows(std::span<const RowSparse> terms);
/// Sums the entries of each row, in their order, and turns the repeats into padding with values of 0. A row
/// outside a table of `table_rows` is an error.
RowSparse coalesce(const RowSparse& sparse, std::int64_t table_rows);
Array to_dense(const RowSparse& sparse, std::int64_t table_rows);

/// (rows, the order that sorts them, values) -> (rows, values); see `coalesce`.
struct CoalesceRows final : Op {
  explicit CoalesceRows(std::int64_t size) : table_rows(size) {}
  [[nodiscard]] std::string_view name() const override { return "coalesce_rows"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  std::int64_t table_rows;
};

}  // namespace sluice::detail
