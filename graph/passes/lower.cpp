#include <numeric>
#include <utility>

#include "graph/passes/passes.h"

namespace sluice::detail {

std::vector<ValueId> lower_composites(Program& program,
                                      const std::function<bool(const CompositeCall&)>& stays_whole) {
  std::vector<CompositeCall> whole = std::exchange(program.composites, {});
  std::erase_if(whole, std::not_fn(stays_whole));
  std::vector<ValueId> latest(program.values.size());
  std::iota(latest.begin(), latest.end(), 0);
  if (whole.empty()) return latest;

  const auto add = [&](Step step) -> Step& {
    for (ValueRef& input : step.inputs) input.value = latest[input.value];
    return program.steps.emplace_back(std::move(step));
  };
  std::vector<Step> steps = std::exchange(program.steps, {});
  auto next = whole.begin();
  for (std::size_t position = 0; position <= steps.size(); ++position) {
    for (; next != whole.end() && next->position == position; ++next) {
      Step& call = add(std::move(next->call));
      for (const ValueRef& result : next->results)
        latest[result.value] = call.outputs.emplace_back(program.add_value(program.type_of(result)));
    }
    if (position < steps.size()) add(std::move(steps[position]));
  }
  for (ValueRef& result : program.results) result.value = latest[result.value];
  for (External& external : program.externals) {
    if (external.written.has_value()) external.written->value = latest[external.written->value];
  }
  return latest;
}

}  // namespace sluice::detail
