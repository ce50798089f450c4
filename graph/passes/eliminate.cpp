#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "graph/passes/passes.h"
#include "ops/random/random.h"

namespace sluice::detail {

void eliminate_dead_code(Program& program) {
  std::vector<bool> needed(program.values.size());
  for (const ValueRef& result : program.results) needed[result.value] = true;
  for (const External& external : program.externals) {
    if (external.written.has_value()) needed[external.written->value] = true;
  }
  for (Step& step : std::views::reverse(program.steps)) {
    const bool is_used = std::ranges::any_of(step.outputs, [&](ValueId output) { return needed[output]; });
    if (!is_used && !step.op->traits().communicates) {
      step.op = nullptr;
      continue;
    }
    for (const ValueRef& input : step.inputs) needed[input.value] = true;
  }
  std::erase_if(program.steps, [](const Step& step) { return step.op == nullptr; });
  std::erase_if(program.externals, [&](const External& external) {
    return external.kind == External::Kind::captured && !needed[external.value] &&
           !external.written.has_value();
  });
}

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

void eliminate_common_subexpressions(Program& program) {
  const Dataflow flow(program);
  std::vector<ValueId> first(program.values.size());
  std::iota(first.begin(), first.end(), 0);
  std::unordered_map<std::string, const Step*> seen;
  for (Step& step : program.steps) {
    for (ValueRef& input : step.inputs) input.value = first[input.value];
    // A constant is as cheap to recompute as to keep, and a value that escapes needs its own storage anyway.
    const bool escapes =
        std::ranges::any_of(step.outputs, [&](ValueId output) { return flow.escapes[output]; });
    if (step.inputs.empty() || step.op->traits().communicates || step.as<Random>() != nullptr) continue;
    const Step& earliest = *seen.try_emplace(identity_of(program, step), &step).first->second;
    for (std::size_t i = 0; i < step.outputs.size() && !escapes; ++i)
      first[step.outputs[i]] = earliest.outputs[i];
  }
}

}  // namespace sluice::detail
