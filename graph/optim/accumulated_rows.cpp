#include "graph/optim/accumulated_rows.h"

#include <sluice/ops.h>

#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::detail {
namespace {

bool is_traced_once() { return active_recorder() != nullptr && !active_recorder()->executes_immediately; }

void require_in_one_graph(bool holds) {
  require(holds,
          "a graph that is traced once cannot pass a sparse gradient to another call; put all of a step's "
          "micro-batches in that graph, or compile without trace_once");
}

}  // namespace

void AccumulatedRows::add(const RowSparse& gradient) {
  const RowSparse sums = coalesce(gradient, table_.shape()[0]);
  if (is_traced_once()) return terms_.push_back(sums);
  // The term starts as padding and is updated in place, so it stays empty if its micro-batch fails.
  {
    const RecordingScope eager(nullptr);
    terms_.push_back(padding_rows(table_, sums.rows.size()));
  }
  terms_.back().rows += sums.rows - kNoRow;
  terms_.back().values += sums.values;
}

RowSparse AccumulatedRows::take(const RowSparse& last, const Array& scale) {
  for (const RowSparse& term : terms_) {
    const Symbol* symbol = data_of(term.values).symbol.get();
    require_in_one_graph(symbol != nullptr ? symbol->belongs_to(active_recorder()) : !is_traced_once());
  }
  if (is_traced_once()) {
    active_recorder()->before_each_run(
        [self = shared_from_this()](Where) { require_in_one_graph(self->terms_.empty()); }, Where::current());
  }
  std::vector<RowSparse> terms = std::exchange(terms_, {});
  if (scale.defined()) {
    for (RowSparse& term : terms) term.values = term.values * scale;
  }
  if (last.values.defined()) terms.push_back(last);
  return terms.empty() ? RowSparse() : coalesce(concatenate_rows(terms), table_.shape()[0]);
}

std::pair<Array, Array> AccumulatedRows::saved() const {
  const auto [rows, values] = terms_.empty() ? padding_rows(table_, 0) : concatenate_rows(terms_);
  const std::int64_t width = axes_of(table_.shape(), 1, table_.rank()).size();
  const Array marked = pad(reshape(values, {rows.size(), width}), {{0, 1}}, {.value = 1});
  const Array table = to_dense({rows, marked}, table_.shape()[0]);
  return {table, rows.size() - sum(slice(table, 1, {.start = width}) != 0)};
}

void AccumulatedRows::restore_table(const Array& saved) {
  const Array is_listed = sluice::take(saved, -1, 1) != 0;
  const Array rows = arange(saved.shape()[0], {.device = saved.device()})(is_listed);
  terms_.clear();
  if (rows.size() == 0) return;
  const Array values = slice(sluice::take(saved, rows), 1, {.stop = -1});
  terms_.push_back({to_device(rows, table_.device()),
                    to_device(reshape(values, shape_of_rows(table_.shape(), rows.size())), table_.device())});
}

void AccumulatedRows::restore_padding(const Array& saved) {
  if (const auto count = saved.item<std::int64_t>(); count > 0) terms_.push_back(padding_rows(table_, count));
}

}  // namespace sluice::detail
