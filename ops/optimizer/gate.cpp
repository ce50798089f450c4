#include "ops/optimizer/gate.h"

#include "ops/core/checks.h"
#include "ops/cpu/on_cpu.h"

namespace sluice::detail {
namespace {

const bool gate_registered = register_kernel<StepGate, StepGateKernel<OnCpu>>(Device::Kind::cpu);

}  // namespace

void StepGate::describe(Attributes& attributes) const {
  if (clip_norm != 0) attributes.add("clip_norm", clip_norm);
  if (scale != 1) attributes.add("scale", scale);
}

std::vector<TensorType> StepGate::infer(std::span<const TensorType> inputs) const {
  require_float32(inputs.first(kSquares));
  require(inputs[kSquares].dtype == inputs[kNorm].dtype, "the squares are {}, but the norm is {}",
          to_string(inputs[kSquares].dtype), to_string(inputs[kNorm].dtype));
  return {inputs[kNorm], inputs[kSkips], inputs[kNorm]};
}

}  // namespace sluice::detail
