#pragma once

#include <functional>

#include "graph/plan.h"

namespace sluice::detail {

/// Places the program, with as few repeated steps as it can find that keep the arena within `budget`.
/// Throws, with the smallest budget that it would meet, if there are none.
Plan fit_budget(Program program, std::size_t budget, const std::function<Plan(Program)>& place);

}  // namespace sluice::detail
