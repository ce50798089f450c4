#include "ops/optimizer/sgd_cuda.h"

#include "ops/cuda/grouped.h"
#include "ops/cuda/on_gpu.h"
#include "ops/optimizer/gate.h"
#include "ops/optimizer/gradient_input_cuda.h"
#include "ops/optimizer/sgd.h"

namespace sluice::detail::cuda {
namespace {

class SgdKernel final : public GroupedKernel<StepWeights> {
 public:
  SgdKernel(const SgdUpdate& op, const KernelRequest& request)
      : rule_(op.rule),
        scales_(op.scales),
        packs_{request.outputs[0].shape.size()},
        gradient_(request, needs_) {}

 private:
  [[nodiscard]] ForEach<StepWeights> program(const KernelCall& call) const override {
    return {packs_.count(), StepWeights{.rule = rule_,
                                        .scales = scales_,
                                        .packs = packs_,
                                        .weight = call.input(0),
                                        .velocity = call.input(1),
                                        .gradient = gradient_.of(call),
                                        .rate = call.input(3),
                                        .gate = call.input(4),
                                        .new_weight = call.output(0),
                                        .new_velocity = call.output(1)}};
  }

  SgdRule rule_;
  bool scales_;
  Packs packs_;
  GradientInput gradient_;
};

const bool sgd_registered =
    register_kernel<SgdUpdate, SgdKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
    register_kernel<StepGate, StepGateKernel<OnGpu>>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
