#include <algorithm>

#include <utility>
#include "graph/passes/passes.h"
#include "graph/passes/remat/remat.h"
#include "ops/expression/fused.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {
namespace {

/// Returns a step that computes one result of a fused step, from the inputs that it needs.
Step one_result(const Program& program, const Step& step, std::size_t output) {
  const Fused& fused = *step.as<Fused>();
  const std::vector<TensorType> types = program.input_types(step);
  ExpressionBuilder builder;
  std::vector<ExpressionBuilder::Value> inputs;
  for (const TensorType& type : types) inputs.push_back(builder.input(inputs.size(), type.dtype));
  builder.add_result(builder.apply(fused.expression(), inputs)[output]);
  std::vector<std::size_t> used;
  Step again = step;
  again.op = std::make_shared<Fused>(builder.finish(&used), fused.domain(types), 0);
  again.inputs.clear();
  for (const std::size_t input : used) again.inputs.push_back(step.inputs[input]);
  return again;
}

/// Returns a step that recomputes one output. A random draw qualifies, as its RNG offset is fixed.
std::optional<Step> repeatable(Program& program, const Step& step, std::size_t output) {
  if (step.kernel == nullptr || step.background || step.kernel->needs().checks_values) return std::nullopt;
  if (step.outputs.size() == 1) return step;
  Step again = step;
  const auto* fused = step.as<Fused>();
  const auto* norm = step.as<BatchNormTrain>();
  if (fused != nullptr && !fused->expression().results[output].reduction) {
    again = one_result(program, step, output);
  } else if (norm != nullptr && output == 0) {
    // The batch moments are kept, and the running statistics must be updated only once.
    again.op = std::make_shared<BatchNormRemat>(
        Epilogue{.addend = norm->epilogue.addend ? std::optional<std::size_t>(4) : std::nullopt,
                 .relu = norm->epilogue.relu});
    again.inputs.erase(again.inputs.begin() + 4);
    again.inputs[3] = program.whole(step.outputs[1]);
  } else if (output > 0 || !step.op->traits().first_output_stands_alone) {
    return std::nullopt;
  }
  const ValueId value = step.outputs[output];
  const TensorType type = program.values[value];
  again.outputs = {value};
  prepare(program, again);
  // With fewer inputs, a kernel may choose another layout.
  return std::exchange(program.values[value], type) == type ? std::optional(again) : std::nullopt;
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
      candidate.step =
          repeatable(program, step, std::ranges::find(step.outputs, output) - step.outputs.begin());
      if (!candidate.step.has_value()) continue;
      candidate.cost = cost_of(program, *candidate.step);
      for (const ValueRef& input : candidate.step->inputs)
        candidates[input.value].dependants.push_back(output);
    }
  }
  return candidates;
}

}  // namespace sluice::detail
