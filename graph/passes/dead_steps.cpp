#include <algorithm>

#include "graph/passes/passes.h"

namespace sluice::detail {

void remove_dead_steps(Program& program) {
  std::vector<bool> needed = Dataflow(program).escapes;
  std::vector<Step> live;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const bool is_used = std::ranges::any_of(step->outputs, [&](ValueId output) { return needed[output]; });
    if (!is_used && !step->op->traits().communicates) continue;
    for (const ValueRef& input : step->inputs) needed[input.value] = true;
    live.push_back(std::move(*step));
  }
  std::ranges::reverse(live);
  program.steps = std::move(live);
  std::erase_if(program.externals, [&](const External& external) {
    return external.kind == External::Kind::captured && !needed[external.value] &&
           !external.written.has_value();
  });
}

}  // namespace sluice::detail
