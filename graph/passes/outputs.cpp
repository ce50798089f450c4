// These passes decide when and where results and write-backs are written.
#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/passes/passes.h"

namespace sluice::detail {
namespace {

/// Returns whether the step that produces an external's final value can overwrite its initial value.
bool can_overwrite(const Program& program, const Dataflow& flow, ValueId old, ValueId value) {
  const std::size_t index = flow.producer[value];
  if (!flow.readers[old].empty() && flow.readers[old].back() > index) return false;
  const Step& step = program.steps[index];
  const auto output = static_cast<std::size_t>(std::ranges::find(step.outputs, value) - step.outputs.begin());
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].value != old) continue;
    if (!contains(step.op->in_place(output), i) || step.inputs[i].view != nullptr ||
        program.values[old].layout != program.values[value].layout)
      return false;
  }
  return true;
}

}  // namespace

std::vector<ValueId> values_written_in_place(const Program& program, const Dataflow& flow,
                                             const External& external) {
  if (!external.written.has_value()) return {};
  std::vector<ValueId> chain{external.written->value};
  while (flow.producer[chain.back()] != kNoStep) {
    const Step& step = program.steps[flow.producer[chain.back()]];
    if (!step.op->traits().updates_part) break;
    const auto output = std::ranges::find(step.outputs, chain.back()) - step.outputs.begin();
    const ValueId old = step.inputs[std::countr_zero(step.op->in_place(output))].value;
    if (!can_overwrite(program, flow, old, chain.back())) break;
    if (old == external.value) return chain;
    if (flow.escapes[old]) break;
    chain.push_back(old);
  }
  return {chain.front()};
}

void hoist_updates(Program& program) {
  const Dataflow flow(program);
  // List, for each step, the values that it overwrites.
  std::vector<std::vector<ValueId>> replaced(program.steps.size());
  for (const External& external : program.externals) {
    if (external.written.has_value())
      replaced[flow.producer[external.written->value]].push_back(external.value);
  }

  // A hoisted step takes the rank of the last step that it must follow, and the sort is stable.
  std::vector<std::size_t> rank(program.steps.size());
  std::iota(rank.begin(), rank.end(), 0);
  for (std::size_t index = 0; index < rank.size(); ++index) {
    const Step& step = program.steps[index];
    if (replaced[index].empty() || step.background || step.op->traits().differentiable_inputs != 0) continue;
    std::size_t earliest = 0;
    const auto follow = [&](std::size_t other) {
      earliest = std::max(earliest, other < index ? rank[other] : 0);
    };
    for (const ValueRef& input : step.inputs) follow(flow.producer[input.value]);
    for (const ValueId old : replaced[index]) std::ranges::for_each(flow.readers[old], follow);
    rank[index] = earliest;
  }
  program.sort_steps(rank);
}

void separate_outputs(Program& program) {
  const Dataflow flow(program);
  std::vector<bool> taken(program.values.size());
  for (const External& external : program.externals) taken[external.value] = true;
  const auto separate = [&](ValueRef& ref, bool usable) {
    if (usable && !taken[ref.value]) {
      taken[ref.value] = true;
      return;
    }
    const std::size_t producer = flow.producer[ref.value];
    const Where where = producer == kNoStep ? Where::current() : program.steps[producer].where;
    program.steps.push_back(copy_step(program, ref, program.type_of(ref).layout, where));
    ref.value = program.steps.back().outputs[0];
  };
  for (External& external : program.externals) {
    if (!external.written.has_value()) continue;
    separate(*external.written, can_overwrite(program, flow, external.value, external.written->value));
  }
  for (ValueRef& result : program.results) separate(result, true);
}

}  // namespace sluice::detail
