#include <algorithm>

#include "graph/passes/passes.h"
#include "graph/passes/remat/remat.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {
namespace {

/// Returns a step that recomputes the first output. A random draw qualifies, as its RNG offset is fixed.
std::optional<Step> repeatable(Program& program, const Step& step) {
  if (step.kernel == nullptr || step.background || step.kernel->needs().checks_values) return std::nullopt;
  const auto* norm = step.as<BatchNormTrain>();
  if (norm == nullptr) return step.outputs.size() == 1 ? std::optional(step) : std::nullopt;
  // The batch moments are kept, and the running statistics must be updated only once.
  Step again = step;
  again.op = std::make_shared<BatchNormRemat>(
      Epilogue{.addend = norm->epilogue.addend ? std::optional<std::size_t>(4) : std::nullopt,
               .relu = norm->epilogue.relu});
  again.inputs.erase(again.inputs.begin() + 4);
  again.inputs[3] = program.whole(step.outputs[1]);
  again.outputs.resize(1);
  prepare(program, again);
  return again;
}

double cost_of(const Program& program, const Step& step) {
  constexpr double kFlopsPerByte = 8;
  const std::vector<TensorType> inputs = program.input_types(step);
  std::size_t bytes = program.values[step.outputs[0]].bytes();
  for (const TensorType& input : inputs) bytes += input.bytes();
  return static_cast<double>(bytes) + (step.op->flops(inputs) / kFlopsPerByte);
}

}  // namespace

std::vector<RematCandidate> find_remat_candidates(Program& program, const Dataflow& flow) {
  std::vector<RematCandidate> candidates(program.values.size());
  for (const External& external : program.externals) {
    candidates[external.value].last_use =
        external.written.has_value() ? flow.producer[external.written->value] : kNoStep;
  }
  const auto in_background = [&](std::size_t index) { return program.steps[index].background; };
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    for (const ValueId output : step.outputs) {
      const std::span readers = flow.readers[output];
      RematCandidate& candidate = candidates[output];
      candidate.last_use = flow.escapes[output] ? kNoStep : readers.empty() ? index : readers.back();
      if (flow.escapes[output] || step.background || std::ranges::any_of(readers, in_background)) continue;
      candidate.bytes = program.values[output].bytes();
      if (output != step.outputs[0]) continue;
      candidate.step = repeatable(program, step);
      if (!candidate.step.has_value()) continue;
      candidate.cost = cost_of(program, *candidate.step);
      for (const ValueRef& input : candidate.step->inputs)
        candidates[input.value].dependants.push_back(output);
    }
  }
  return candidates;
}

}  // namespace sluice::detail
