// A lookup's gradient rule would make an array as large as the table. For tables that want row-sparse
// gradients, the backward pass skips that rule, and keeps the indices and the incoming gradient instead.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ops/core/tape.h"
#include "ops/optimizer/row_sparse.h"

namespace sluice::detail {

class TableLookups {
 public:
  /// Asks for the row-sparse gradient of a parameter. If a hook or NaN detection observes its gradient, the
  /// dense one is computed after all, and the looked-up rows are taken from that.
  void add_table(const Array& table, bool is_observed);
  /// Notes a node's use of the tables, given its saved inputs and its first output's gradient. Returns true
  /// if that takes the place of the node's gradient rule.
  bool keep(const TapeNode& node, std::span<const Array> inputs, const Array& gradient);
  /// Returns the table's gradient, once it is complete. `dense` is what the gradient rules have given it, and
  /// may be undefined.
  RowSparse gradient_of(const Array& table, const Array& dense);

 private:
  struct Uses {
    bool is_observed;
    bool only_looks_up = true;
    std::vector<RowSparse> terms{};
  };

  std::unordered_map<const TapeNode*, Uses> tables_;
};

}  // namespace sluice::detail
