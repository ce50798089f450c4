#include "ops/update/sgd_cuda.h"

#include "ops/cuda/grouped.h"
#include "ops/update/sgd.h"

namespace sluice::detail::cuda {
namespace {

class SgdKernel final : public GroupedKernel<StepWeights> {
 public:
  SgdKernel(const SgdUpdate& op, const KernelRequest& request)
      : rule_(op.rule), scales_(op.scales), packs_{request.outputs[0].shape.size()} {}

 private:
  [[nodiscard]] ForEach<StepWeights> program(const KernelCall& call) const override {
    return {packs_.count(), StepWeights{.rule = rule_,
                                        .scales = scales_,
                                        .packs = packs_,
                                        .weight = call.input(0),
                                        .velocity = call.input(1),
                                        .gradient = call.input(2),
                                        .rate = call.input(3),
                                        .gate = call.input(4),
                                        .new_weight = call.output(0),
                                        .new_velocity = call.output(1)}};
  }

  SgdRule rule_;
  bool scales_;
  Packs packs_;
};

const bool registered = register_kernel<SgdUpdate, SgdKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
