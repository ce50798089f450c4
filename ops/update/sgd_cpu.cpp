#include <cmath>

#include "ops/core/kernel.h"
#include "ops/cpu/runs.h"
#include "ops/update/sgd.h"

namespace sluice::detail {
namespace {

class SgdKernel final : public Kernel {
 public:
  SgdKernel(const SgdUpdate& op, const KernelRequest& request)
      : rule_(op.rule), scales_(op.scales), size_(request.inputs[0].shape.size()) {}

  void run(const KernelCall& call) const override {
    const float rate = *call.input(3);
    const bool skips = std::isnan(*call.input(4));
    const float factor = scales_ ? *call.input(4) : 1;
    parallel_for(size_, kElementsPerTask,
                 [&call, rate, skips, factor, rule = rule_](std::int64_t begin, std::int64_t end) {
                   const float* weight = call.input(0);
                   const float* velocity = call.input(1);
                   const float* gradient = call.input(2);
                   float* new_weight = call.output(0);
                   float* new_velocity = call.output(1);
#pragma omp simd
                   for (std::int64_t i = begin; i < end; ++i) {
                     const SgdState old{.weight = weight[i], .velocity = velocity[i]};
                     const SgdState next = sgd_step(rule, old, factor * gradient[i], rate);
                     new_weight[i] = skips ? old.weight : next.weight;
                     new_velocity[i] = skips ? old.velocity : next.velocity;
                   }
                 });
  }

 private:
  SgdRule rule_;
  bool scales_;
  std::int64_t size_;
};

const bool registered = register_kernel<SgdUpdate, SgdKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
