#include <algorithm>
#include <map>
#include <set>

#include "graph/plan/plan.h"
#include "ops/core/call_settings.h"
#include "ops/core/eager.h"

namespace sluice::detail {
namespace {

Segment segment_of(const Step& step, std::size_t index) {
  const KernelNeeds none;
  const KernelNeeds& needs = step.kernel == nullptr ? none : step.kernel->needs();
  return {.begin = index,
          .end = index + 1,
          .device = step.device,
          .role = stream_for(needs, step.background),
          .background = step.background,
          .priority = node_priority(step.priority, step.background),
          .channel = needs.channel};
}

bool share_a_stream(const Segment& a, const Segment& b) {
  return a.device == b.device && a.role == b.role && a.channel == nullptr && b.channel == nullptr;
}

/// Maps each external that a background step writes to the start of that sequence of background steps.
std::map<ValueId, std::size_t> late_writers(const Program& program, const Dataflow& flow) {
  std::map<ValueId, std::size_t> writers;
  for (const External& external : program.externals) {
    if (!external.written.has_value()) continue;
    std::size_t index = flow.producer[external.written->value];
    if (!program.steps[index].background) continue;
    while (index > 0 && program.steps[index - 1].background &&
           !program.steps[index].op->traits().communicates)
      --index;
    writers[external.value] = index;
  }
  return writers;
}

/// Returns whether the program has few steps, and eager code would run each on the calling thread.
bool is_cheap_program(const Program& program) {
  constexpr std::size_t kMostSteps = 64;
  return program.steps.size() <= kMostSteps && std::ranges::all_of(program.steps, [&](const Step& step) {
           std::size_t touched = step.kernel == nullptr ? 0 : step.kernel->needs().workspace;
           for (const ValueRef& input : step.inputs) touched += program.values[input.value].bytes();
           for (const ValueId output : step.outputs) touched += program.values[output].bytes();
           return is_cheap(touched);
         });
}

}  // namespace

void form_segments(Plan& plan, const Dataflow& flow, bool merge_nodes) {
  const std::vector<Step>& steps = plan.program.steps;
  const std::map<ValueId, std::size_t> writers = late_writers(plan.program, flow);
  std::set<std::size_t> awaited;
  std::vector<bool> is_result(plan.program.values.size());
  for (const ValueRef& result : plan.program.results) is_result[result.value] = true;
  bool has_results = false;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    // A node waits for all that it reads. Splitting here lets the first layers start while the weights of
    // later layers are still arriving from the previous run.
    bool awaits_more = false;
    for (const ValueRef& input : steps[index].inputs) {
      const auto writer = writers.find(input.value);
      if (writer != writers.end() && !steps[index].background)
        awaits_more |= awaited.insert(writer->second).second;
    }
    Segment next = segment_of(steps[index], index);
    // A node that fails poisons all its results. Splitting here lets earlier results, such as a recurrent
    // state, survive a bad label. A GPU's faults poison no results.
    const bool may_spoil = has_results && !next.device.is_gpu() && steps[index].kernel != nullptr &&
                           steps[index].kernel->needs().checks_values;
    // The other segments wait for the first, so that must not be one of several lanes.
    if (steps[index].starts_node && std::ranges::all_of(plan.segments, &Segment::background))
      plan.segments.emplace_back(next).end = index;
    const bool changes_lane = steps[index].starts_node || (!next.device.is_gpu() && index > 0 &&
                                                           steps[index - 1].lane != steps[index].lane);
    if (merge_nodes && !awaits_more && !may_spoil && !changes_lane && index > 0 &&
        steps[index - 1].runs_with(steps[index]) && share_a_stream(plan.segments.back(), next)) {
      ++plan.segments.back().end;
    } else {
      plan.segments.push_back(std::move(next));
      has_results = false;
    }
    has_results |=
        std::ranges::any_of(steps[index].outputs, [&](ValueId output) { return is_result[output]; });
  }
  for (const Step& step : steps) {
    if (step.kernel != nullptr && step.kernel->needs().has_unknown_cost)
      plan.of_unknown_cost.push_back(step.kernel.get());
  }
  const bool has_lanes = std::ranges::any_of(steps, &Step::starts_node);
  plan.is_cheap = (plan.segments.size() == 1 || (has_lanes && !plan.of_unknown_cost.empty())) &&
                  is_cheap_program(plan.program);
  while (plan.first_foreground < plan.segments.size() && plan.segments[plan.first_foreground].background) {
    ++plan.first_foreground;
  }
}

}  // namespace sluice::detail
