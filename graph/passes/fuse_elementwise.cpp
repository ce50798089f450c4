#include "graph/passes/passes.h"
#include "ops/elementwise/elementwise.h"

namespace sluice::detail {

void fuse_elementwise(Program& program) {
  // A fused chain runs at its last operator's position, and keeps the earlier operands alive until then.
  constexpr std::size_t kFarthestMove = 16;
  const Dataflow flow(program);
  const auto fusable = [&](const Step& step) {
    return !step.inputs.empty() && is_fusable(*step.op, program.values[step.inputs[0].value].dtype);
  };
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    Step& step = program.steps[index];
    if (!fusable(step)) continue;
    std::vector<Link> own = links_of(*step.op);
    for (std::size_t side = 0; side < step.inputs.size() && own.size() == 1; ++side) {
      const TensorType& result = program.values[step.outputs[0]];
      const std::size_t maker = flow.sole_use_producer_of(program, step.inputs[side]);
      if (maker == kNoStep || index - maker > kFarthestMove || step.inputs[side].shape != result.shape)
        continue;
      const Step& before = program.steps[maker];
      std::vector<Link> links = links_of(*before.op);
      if (!fusable(before) || links.size() == kMostLinks || !before.runs_with(step)) continue;

      own[0].reversed |= side == 1;
      links.push_back(own[0]);
      std::vector<ValueRef> inputs = before.inputs;
      if (step.inputs.size() == 2) inputs.push_back(step.inputs[1 - side]);
      step.inputs = std::move(inputs);
      step.op = std::make_shared<Chain>(std::move(links), result);
      break;
    }
  }
}

}  // namespace sluice::detail
