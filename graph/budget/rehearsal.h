#pragma once

#include "graph/budget/recipes.h"

namespace sluice::detail {

/// A value that is made again just before a step.
struct Repeat {
  std::size_t before;
  ValueId value;
};

struct Rehearsed {
  /// In order.
  std::vector<Repeat> repeats;
  std::size_t peak = 0;
};

/// Walks the schedule with at most `limit` bytes live, dropping values as it must. Empty if that is not
/// enough, or would take over ten times the steps.
std::optional<Rehearsed> rehearse(const Program& program, const Dataflow& flow,
                                  const std::vector<Recipe>& recipes, std::size_t limit);

}  // namespace sluice::detail
