#include "ops/autograd/lookups.h"

#include <sluice/ops/elementwise.h>
#include <sluice/ops/indexing.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/ordering.h>

#include <utility>

#include "ops/core/checks.h"
#include "ops/indexing/indexing.h"

namespace sluice::detail {

void TableLookups::add_table(const Array& table, bool is_observed) {
  tables_.emplace(data_of(table).edge.node.get(), Uses{.is_observed = is_observed});
}

bool TableLookups::keep(const TapeNode& node, std::span<const Array> inputs, const Array& gradient) {
  if (tables_.empty()) return false;
  const auto* lookup = dynamic_cast<const Take*>(node.op.get());
  for (const TapeEdge& input : node.inputs) {
    const auto found = tables_.find(input.node.get());
    if (found == tables_.end()) continue;
    Uses& uses = found->second;
    const Shape& table = node.input_types[0].shape;
    if (lookup == nullptr || lookup->picking.per_element || lookup->picking.outer != 1 ||
        lookup->picking.size != table[0]) {
      uses.only_looks_up = false;
      continue;
    }
    Array rows = reshape(inputs[1], {lookup->picking.count});
    if (lookup->picking.wraps) rows = where(rows < 0, rows + table[0], rows);
    uses.terms.push_back({rows, reshape(gradient, shape_of_rows(table, rows.size()))});
    return !uses.is_observed;
  }
  return false;
}

RowSparse TableLookups::gradient_of(const Array& table, const Array& dense) {
  Uses& uses = tables_.at(data_of(table).edge.node.get());
  const std::vector<RowSparse> terms = std::exchange(uses.terms, {});
  if (terms.empty()) return dense.defined() ? all_rows(dense) : padding_rows(table, 0);
  RowSparse looked_up = concatenate_rows(terms);
  if (!dense.defined()) return looked_up;
  const std::int64_t size = table.shape()[0];
  if (!uses.is_observed) return all_rows(dense + to_dense(looked_up, size));
  if (!uses.only_looks_up) return all_rows(dense);
  // The first entry of each row gets that row of the dense gradient, and its repeats get zeros.
  const Array distinct = coalesce(looked_up, size).rows;
  const Array rows = sort(looked_up.rows);
  const Array is_first = reshape(distinct == rows, along_axis(rows.size(), 0, table.rank()));
  return {.rows = rows, .values = where(is_first, take(dense, rows), 0)};
}

}  // namespace sluice::detail
