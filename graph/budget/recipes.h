// What it takes to make each value of a program again.
#pragma once

#include <optional>
#include <vector>

#include "graph/program.h"

namespace sluice::detail {

struct Recipe {
  /// 0 unless the value is in an arena.
  std::size_t bytes = 0;
  /// The last step before which it can be read without being kept for longer.
  std::size_t last_use = 0;
  /// A step with this one output, and the same bits. Empty if there is none.
  std::optional<Step> step{};
  /// Its time, as the bytes that could be read meanwhile.
  double cost = 0;
  /// The values whose recipes read it.
  std::vector<ValueId> dependants{};
};

/// One for each value. The program must have its kernels.
std::vector<Recipe> find_recipes(Program& program, const Dataflow& flow);

}  // namespace sluice::detail
