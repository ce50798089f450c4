// The eviction heuristic is that of dynamic tensor rematerialization (Kirisame et al., 2021). It runs ahead
// of time, so each value's next use is known and need not be guessed.
#include <algorithm>
#include <limits>
#include <utility>

#include "graph/passes/remat/remat.h"

namespace sluice::detail {
namespace {

using std::size_t;

constexpr double kNever = std::numeric_limits<double>::infinity();

class EvictionSimulator {
 public:
  EvictionSimulator(const Program& program, const Dataflow& flow,
                    const std::vector<RematCandidate>& candidates, size_t limit)
      : program_(program), flow_(flow), candidates_(candidates), limit_(limit), states_(candidates.size()) {}

  std::optional<RematSchedule> run() {
    for (now_ = 0; now_ < program_.steps.size(); ++now_) {
      const Step& step = program_.steps[now_];
      if (!execute(step, 0)) return std::nullopt;
      for (const ValueRef& input : step.inputs) touched_.push_back(input.value);
      for (const ValueId value : touched_) {
        if (candidates_[value].last_use <= now_) drop(value);
      }
      touched_.clear();
    }
    return std::move(result_);
  }

 private:
  struct State {
    bool is_held = false;
    /// Counts the steps that are about to read the value.
    int locks = 0;
    std::uint64_t visit = 0;
    /// Holds the value's index in `droppable_`, while it is there.
    size_t place = 0;
  };

  [[nodiscard]] bool exists(ValueId value) const {
    return candidates_[value].bytes == 0 || states_[value].is_held;
  }

  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
  bool execute(const Step& step, int depth) {
    constexpr int kDeepest = 2000;
    constexpr size_t kMostRecomputationsPerStep = 10;
    if (depth > kDeepest ||
        result_.recomputations.size() > kMostRecomputationsPerStep * program_.steps.size())
      return false;
    for (const ValueRef& input : step.inputs) {
      if (!exists(input.value)) {
        const std::optional<Step>& again = candidates_[input.value].step;
        if (!again.has_value() || !execute(*again, depth + 1)) return false;
        result_.recomputations.push_back({.before = now_, .value = input.value});
      }
      ++states_[input.value].locks;
    }
    size_t needed = step.kernel == nullptr || step.background ? 0 : step.kernel->needs().workspace;
    for (const ValueId output : step.outputs) needed += candidates_[output].bytes;
    while (live_ + needed > limit_) {
      if (!drop_cheapest()) return false;
    }
    result_.peak = std::max(result_.peak, live_ + needed);
    for (const ValueId output : step.outputs) hold(output);
    for (const ValueRef& input : step.inputs) --states_[input.value].locks;
    return true;
  }

  void hold(ValueId value) {
    states_[value].is_held = true;
    live_ += candidates_[value].bytes;
    touched_.push_back(value);
    if (!candidates_[value].step.has_value()) return;
    states_[value].place = droppable_.size();
    droppable_.push_back(value);
  }

  void drop(ValueId value) {
    if (!states_[value].is_held) return;
    states_[value].is_held = false;
    live_ -= candidates_[value].bytes;
    if (!candidates_[value].step.has_value()) return;
    const size_t place = states_[value].place;
    states_[droppable_.back()].place = place;
    droppable_[place] = droppable_.back();
    droppable_.pop_back();
  }

  /// With very many values, this scores a different sample each time, so the cost stays linear in depth.
  bool drop_cheapest() {
    constexpr size_t kMostWeighed = 512;
    const size_t stride = (droppable_.size() / kMostWeighed) + 1;
    for (size_t tried = 0; tried < stride; ++tried) {
      if (drop_cheapest_of(samples_++ % stride, stride)) return true;
    }
    return false;
  }

  /// Evicts the value that is cheapest to recompute, relative to the bytes that it frees and for how long.
  bool drop_cheapest_of(size_t first, size_t stride) {
    std::optional<ValueId> cheapest;
    double least = kNever;
    for (size_t place = first; place < droppable_.size(); place += stride) {
      const ValueId value = droppable_[place];
      if (states_[value].locks > 0) continue;
      const std::span readers = flow_.readers[value];
      const auto next = std::ranges::lower_bound(readers, now_);
      const size_t needed_at = next == readers.end() ? now_ : *next;
      const size_t free_until = next == readers.end() ? 2 * program_.steps.size() : needed_at + 1;
      const double gain =
          static_cast<double>(candidates_[value].bytes) * static_cast<double>(free_until - now_);
      if (const double price = cost_of_dropping(value, needed_at, least * gain) / gain; price < least) {
        least = price;
        cheapest = value;
      }
    }
    if (cheapest.has_value()) drop(*cheapest);
    return cheapest.has_value();
  }

  /// Sums the cost of recomputing the value, its ancestors that will be gone when it is needed, and the
  /// evicted values that would now need it recomputed first. Stops counting at `enough`.
  double cost_of_dropping(ValueId value, size_t needed_at, double enough) {
    ++visit_;
    const auto reach = [&](ValueId other) {
      if (std::exchange(states_[other].visit, visit_) != visit_) stack_.push_back(other);
    };
    const auto pop = [&] {
      const ValueId top = stack_.back();
      stack_.pop_back();
      return top;
    };
    double cost = 0;
    for (stack_.assign(1, value); !stack_.empty() && cost < enough;) {
      const RematCandidate& candidate = candidates_[pop()];
      if (!candidate.step.has_value()) return kNever;
      cost += candidate.cost;
      for (const ValueRef& input : candidate.step->inputs) {
        const bool lasts = needed_at == now_ || candidates_[input.value].last_use >= needed_at;
        if (!exists(input.value) || !lasts) reach(input.value);
      }
    }
    for (stack_.assign(1, value); !stack_.empty() && cost < enough;) {
      const ValueId top = pop();
      if (top != value && candidates_[top].last_use >= now_) cost += candidates_[top].cost;
      for (const ValueId dependant : candidates_[top].dependants) {
        if (flow_.producer[dependant] < now_ && !exists(dependant)) reach(dependant);
      }
    }
    if (cost >= enough) return kNever;
    return cost;
  }

  const Program& program_;
  const Dataflow& flow_;
  const std::vector<RematCandidate>& candidates_;
  size_t limit_;

  size_t now_ = 0;
  size_t live_ = 0;
  std::vector<State> states_;
  std::vector<ValueId> droppable_;
  size_t samples_ = 0;
  /// Lists the values that the current step has produced or read, whose lifetimes may end with it.
  std::vector<ValueId> touched_;
  std::uint64_t visit_ = 0;
  std::vector<ValueId> stack_;
  RematSchedule result_;
};

}  // namespace

std::optional<RematSchedule> schedule_remat(const Program& program, const Dataflow& flow,
                                            const std::vector<RematCandidate>& candidates, size_t limit) {
  return EvictionSimulator(program, flow, candidates, limit).run();
}

}  // namespace sluice::detail
