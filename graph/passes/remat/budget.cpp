// The eviction simulation counts live bytes, which only approximate the arena's size. Limits are therefore
// tried from a ladder that does not depend on the budget, so the budget that an error suggests always works.
#include <fmt/format.h>

#include <bit>
#include <deque>
#include <numeric>

#include "graph/passes/passes.h"
#include "graph/passes/remat/remat.h"
#include "memory/pool.h"

namespace sluice::detail {
namespace {

using std::size_t;

Program with_recomputations(const Program& original, const std::vector<RematCandidate>& candidates,
                            const std::vector<Recomputation>& recomputations) {
  Program program = original;
  program.steps.clear();
  std::vector<ValueId> latest(original.values.size());
  std::iota(latest.begin(), latest.end(), 0);
  const auto add = [&](Step step) -> Step& {
    for (ValueRef& input : step.inputs) input.value = latest[input.value];
    return program.steps.emplace_back(std::move(step));
  };
  auto next = recomputations.begin();
  for (size_t index = 0; index < original.steps.size(); ++index) {
    for (; next != recomputations.end() && next->before == index; ++next) {
      Step& again = add(candidates[next->value].step.value());  // NOLINT(bugprone-unchecked-optional-access)
      again.outputs[0] = latest[next->value] = program.add_value(original.values[next->value]);
    }
    add(original.steps[index]);
  }
  return program;
}

class RematLimitSearch {
 public:
  explicit RematLimitSearch(Program& program)
      : program_(program),
        flow_(program),
        candidates_(find_remat_candidates(program, flow_)),
        top_(schedule_remat(program, flow_, candidates_, SIZE_MAX).value_or(RematSchedule()).peak) {}

  /// Calls `visit(recomputations)` for each limit that can be scheduled, from `highest` downwards. Stops when
  /// `visit` returns true, or when several limits in a row cannot be scheduled.
  template <typename Visit>
  void descend(size_t highest, Visit visit) const {
    constexpr int kMostFailures = 8;
    int failures = 0;
    for (size_t limit = top_; limit > 0 && failures < kMostFailures; limit -= (limit / 50) + 1) {
      if (limit > highest) continue;
      std::optional<RematSchedule> schedule = schedule_remat(program_, flow_, candidates_, limit);
      failures = schedule.has_value() ? 0 : failures + 1;
      if (schedule.has_value() && visit(schedule->recomputations)) return;
    }
  }

  [[nodiscard]] Program program_with(const std::vector<Recomputation>& recomputations) const {
    return with_recomputations(program_, candidates_, recomputations);
  }

 private:
  const Program& program_;
  Dataflow flow_;
  std::vector<RematCandidate> candidates_;
  size_t top_;
};

/// Returns a plan within the budget, or else the smallest plan that was found.
Plan fit_by_recomputing(Program& program, size_t budget, const std::function<Plan(Program)>& place) {
  Plan plan = place(program);
  if (plan.memory.arena <= budget) return plan;

  Plan smallest = plan;
  const RematLimitSearch ladder(program);
  const auto fits = [&](const std::vector<Recomputation>& recomputations) {
    plan = place(ladder.program_with(recomputations));
    return plan.memory.arena <= budget;
  };
  ladder.descend(budget, fits);
  if (plan.memory.arena <= budget) return plan;

  constexpr size_t kLowestTried = 8;
  std::deque<std::vector<Recomputation>> lowest;
  ladder.descend(SIZE_MAX, [&](std::vector<Recomputation>& recomputations) {
    lowest.push_back(std::move(recomputations));
    if (lowest.size() > kLowestTried) lowest.pop_front();
    return false;
  });
  for (const std::vector<Recomputation>& recomputations : lowest) {
    if (fits(recomputations)) return plan;
    if (plan.memory.arena < smallest.memory.arena) smallest = plan;
  }
  return smallest;
}

}  // namespace

Plan fit_budget(Program program, size_t budget, const std::function<Plan(Program)>& place) {
  if (Plan plan = place(program); plan.memory.arena <= budget) return plan;

  // A library's workspace may first take an eighth of the budget, and as a last resort as little as it can.
  limit_workspaces(program, std::bit_floor(budget / 8));
  Plan plan = fit_by_recomputing(program, budget, place);
  if (plan.memory.arena > budget && limit_workspaces(program, 0))
    plan = fit_by_recomputing(program, budget, place);
  if (plan.memory.arena <= budget) return plan;

  const size_t least = plan.memory.arena;
  // Round up, so that the figure works as a budget exactly as it is shown.
  const bool is_large = least >= (size_t{10} << 20U);
  const size_t unit = size_t{1} << (is_large ? 20U : 10U);
  throw Error(
      fmt::format("the memory budget of {} is too small; the smallest that can be met is {} {} ({} bytes)",
                  format_bytes(budget), (least + unit - 1) / unit, is_large ? "MiB" : "KiB", least));
}

}  // namespace sluice::detail
