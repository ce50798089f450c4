// Declares rematerialization, which drops values and recomputes them to meet a memory budget.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/ir/program.h"
#include "graph/plan/plan.h"

namespace sluice::detail {

struct RematCandidate {
  /// The size is 0 unless the value is in an arena.
  std::size_t bytes = 0;
  /// The value can be read up to this step without extending its lifetime.
  std::size_t last_use = 0;
  /// This single-output step recomputes the value bit for bit. It is empty if no step can.
  std::optional<Step> step{};
  /// Estimates the time to recompute the value, as the bytes that could be read in that time.
  double cost = 0;
  /// Lists the values whose recomputation reads this value.
  std::vector<ValueId> dependants{};
};

/// Returns one candidate for each value. The program must have its kernels.
std::vector<RematCandidate> find_remat_candidates(Program& program, const Dataflow& flow);

/// Names a value that is recomputed just before a step.
struct Recomputation {
  std::size_t before;
  ValueId value;
};

struct RematSchedule {
  /// The recomputations are in execution order.
  std::vector<Recomputation> recomputations;
  std::size_t peak = 0;
};

/// Simulates the schedule with at most `limit` bytes live, evicting values as needed. Returns nothing if the
/// limit is too low, or if the recomputations would exceed ten times the number of steps.
std::optional<RematSchedule> schedule_remat(const Program& program, const Dataflow& flow,
                                            const std::vector<RematCandidate>& candidates, std::size_t limit);

/// Plans the program's memory with the fewest recomputed steps that it finds to keep the arena within
/// `budget`. If no schedule fits, it throws and reports the smallest budget that it could meet.
Plan fit_budget(Program program, std::size_t budget, const std::function<Plan(Program)>& place);

}  // namespace sluice::detail
