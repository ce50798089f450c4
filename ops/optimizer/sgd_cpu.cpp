#include <cmath>
#include <cstring>

#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/optimizer/sgd.h"

// Replicas on different CPUs must stay bit-identical, so this file is built with no fused multiply-adds.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/sgd_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

template <bool Nesterov>
HWY_INLINE void step_with(SgdRule rule, float factor, const KernelCall& call, std::int64_t begin,
                          std::int64_t end) {
  rule.nesterov = Nesterov;
  const float* weight = call.input(0);
  const float* velocity = call.input(1);
  const float* gradient = call.input(2);
  const float rate = *call.input(3);
  float* new_weight = call.output(0);
  float* new_velocity = call.output(1);
#pragma omp simd
  for (std::int64_t i = begin; i < end; ++i) {
    const auto [moved, speed] = sgd_step(rule, {weight[i], velocity[i]}, factor * gradient[i], rate);
    new_weight[i] = moved;
    new_velocity[i] = speed;
  }
}

void step_weights(const SgdRule& rule, float factor, const KernelCall& call, std::int64_t begin,
                  std::int64_t end) {
  rule.nesterov ? step_with<true>(rule, factor, call, begin, end)
                : step_with<false>(rule, factor, call, begin, end);
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

HWY_EXPORT(step_weights);

class SgdKernel final : public Kernel {
 public:
  SgdKernel(const SgdUpdate& op, const KernelRequest& request)
      : rule_(op.rule), scales_(op.scales), size_(request.inputs[0].shape.size()) {}

  void run(const KernelCall& call) const override {
    const float gate = *call.input(4);
    if (std::isnan(gate)) {
      for (std::size_t i = 0; i < 2; ++i) std::memmove(call.output(i), call.input(i), size_ * sizeof(float));
      return;
    }
    constexpr std::int64_t kArrays = 3;
    parallel_for(size_, grain_for(kArrays), [&](std::int64_t begin, std::int64_t end) {
      HWY_DYNAMIC_DISPATCH(step_weights)(rule_, scales_ ? gate : 1, call, begin, end);
    });
  }

 private:
  SgdRule rule_;
  bool scales_;
  std::int64_t size_;
};

const bool sgd_registered = register_kernel<SgdUpdate, SgdKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
