#include "ops/optimizer/row_sparse.h"

#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/indexing/indexing.h"

namespace sluice::detail {

void CoalesceRows::describe(Attributes& attributes) const {
  attributes.add("rows", static_cast<double>(table_rows));
}

std::vector<TensorType> CoalesceRows::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs.last(1));
  return {inputs[0].with(Layout::row_major), inputs[2].with(Layout::row_major)};
}

Shape shape_of_rows(const Shape& table, std::int64_t count) {
  Shape shape = table;
  shape[0] = count;
  return shape;
}

RowSparse checked_rows(const Array& rows, const Array& values, const Shape& table) {
  require(table.rank() > 0, "a scalar has no rows");
  require_integers(rows, "rows");
  const Shape expected = joined(rows.shape(), axes_of(table, 1, table.rank()));
  require(values.shape() == expected, "the values of the rows {} of {} must be {}, but are {}", rows.shape(),
          table, expected, values.shape());
  return {.rows = to_device(reshape(astype(rows, DType::int64), {rows.size()}), values.device()),
          .values = reshape(values, shape_of_rows(table, rows.size()))};
}

RowSparse all_rows(const Array& dense) {
  return {.rows = arange(dense.shape()[0], {.device = dense.device()}), .values = dense};
}

RowSparse padding_rows(const Array& table, std::int64_t count) {
  return {.rows = full({count}, static_cast<double>(kNoRow), {DType::int64, table.device()}),
          .values = zeros(shape_of_rows(table.shape(), count), {table.dtype(), table.device()})};
}

RowSparse concatenate_rows(std::span<const RowSparse> terms) {
  if (terms.size() == 1) return terms[0];
  std::vector<Array> rows;
  std::vector<Array> values;
  for (const RowSparse& term : terms) {
    rows.push_back(term.rows);
    values.push_back(term.values);
  }
  return {.rows = concatenate(rows), .values = concatenate(values)};
}

RowSparse coalesce(const RowSparse& sparse, std::int64_t table_rows) {
  if (sparse.rows.size() == 0) return sparse;
  const std::vector<Array> sums =
      apply_into(CoalesceRows(table_rows), {sparse.rows, argsort(sparse.rows), sparse.values}, {});
  return {.rows = sums[0], .values = sums[1]};
}

Array to_dense(const RowSparse& sparse, std::int64_t table_rows) {
  const auto [rows, values] = coalesce(sparse, table_rows);
  // The padding goes to one more row, which is then cut off.
  const Array table = zeros(shape_of_rows(values.shape(), table_rows + 1), {values.dtype(), values.device()});
  if (values.size() > 0) {
    const GatherShape picking{.outer = 1,
                              .size = table_rows + 1,
                              .count = rows.size(),
                              .inner = values.size() / rows.size(),
                              .per_element = false};
    apply_into(Scatter("scatter", picking, false), {table, minimum(rows, table_rows), values}, {table});
  }
  return slice(table, 0, {0, table_rows});
}

}  // namespace sluice::detail
