#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/passes/passes.h"
#include "ops/random/random.h"

namespace sluice::detail {
namespace {

std::string identity_of(const Program& program, const Step& step) {
  std::string bytes = std::to_string(step.priority) + (step.background ? "b" : "f");
  append_identity(bytes, *step.op);
  for (const ValueRef& input : step.inputs) {
    bytes.append(std::to_string(input.value)).append(":");
    append_identity(bytes, program.type_of(input));
  }
  for (const ValueId output : step.outputs) append_identity(bytes, program.values[output]);
  return bytes;
}

}  // namespace

void merge_repeats(Program& program) {
  const Dataflow flow(program);
  std::vector<ValueId> first(program.values.size());
  std::iota(first.begin(), first.end(), 0);
  std::unordered_map<std::string, const Step*> seen;
  for (Step& step : program.steps) {
    for (ValueRef& input : step.inputs) input.value = first[input.value];
    // A constant is as cheap to make as to keep, and what escapes needs a place of its own anyway.
    const bool escapes =
        std::ranges::any_of(step.outputs, [&](ValueId output) { return flow.escapes[output]; });
    if (step.inputs.empty() || step.op->traits().communicates || step.as<Random>() != nullptr) continue;
    const Step& earliest = *seen.try_emplace(identity_of(program, step), &step).first->second;
    for (std::size_t i = 0; i < step.outputs.size() && !escapes; ++i)
      first[step.outputs[i]] = earliest.outputs[i];
  }
}

}  // namespace sluice::detail
