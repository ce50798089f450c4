#include <cmath>
#include <cstring>

#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/optimizer/adaptive.h"

// Replicas on different CPUs must stay bit-identical, so this file is built with no fused multiply-adds.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/adaptive_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

void step_adam(AdamRule rule, float factor, const KernelCall& call, std::int64_t begin, std::int64_t end) {
  const float* weight = call.input(AdamUpdate::kWeight);
  const float* mean = call.input(AdamUpdate::kMean);
  const float* square = call.input(AdamUpdate::kSquare);
  const float* gradient = call.input(AdamUpdate::kGradient);
  const float rate = *call.input(AdamUpdate::kRate);
  const AdamClock clock = *call.output<AdamClock>(AdamUpdate::kClock);
  float* new_weight = call.output(AdamUpdate::kWeight);
  float* new_mean = call.output(AdamUpdate::kMean);
  float* new_square = call.output(AdamUpdate::kSquare);
#pragma omp simd
  for (std::int64_t i = begin; i < end; ++i) {
    const auto [moved, first, second] =
        adam_step(rule, clock, {weight[i], mean[i], square[i]}, factor * gradient[i], rate);
    new_weight[i] = moved;
    new_mean[i] = first;
    new_square[i] = second;
  }
}

template <bool Centered, bool Momentum>
HWY_INLINE void step_rms_prop_with(RmsPropRule rule, float factor, const KernelCall& call, std::int64_t begin,
                                   std::int64_t end) {
  rule.centered = Centered;
  const std::size_t last = call.outputs.size() - 1;
  const float* weight = call.input(0);
  const float* square = call.input(1);
  const float* mean = Centered ? call.input(2) : nullptr;
  const float* velocity = call.input(last);
  const float* gradient = call.input(last + 1);
  const float rate = *call.input(last + 2);
  float* new_weight = call.output(0);
  float* new_square = call.output(1);
  float* new_mean = Centered ? call.output(2) : nullptr;
  float* new_velocity = call.output(last);
#pragma omp simd
  for (std::int64_t i = begin; i < end; ++i) {
    const auto [moved, second, first, speed] =
        rms_prop_step(rule, {weight[i], square[i], Centered ? mean[i] : 0, Momentum ? velocity[i] : 0},
                      factor * gradient[i], rate);
    new_weight[i] = moved;
    new_square[i] = second;
    if constexpr (Centered) new_mean[i] = first;
    if constexpr (Momentum) new_velocity[i] = speed;
  }
}

void step_rms_prop(const RmsPropRule& rule, float factor, const KernelCall& call, std::int64_t begin,
                   std::int64_t end) {
  if (rule.momentum != 0) {
    rule.centered ? step_rms_prop_with<true, true>(rule, factor, call, begin, end)
                  : step_rms_prop_with<false, true>(rule, factor, call, begin, end);
  } else {
    rule.centered ? step_rms_prop_with<true, false>(rule, factor, call, begin, end)
                  : step_rms_prop_with<false, false>(rule, factor, call, begin, end);
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

HWY_EXPORT(step_adam);
HWY_EXPORT(step_rms_prop);

class AdaptiveKernel : public Kernel {
 protected:
  AdaptiveKernel(const AdaptiveUpdate& op, const KernelRequest& request)
      : scales_(op.scales), size_(request.inputs[0].shape.size()) {}

  /// Calls `step(factor, begin, end)` over the weight. If the gate is NaN, it instead copies the first
  /// `arrays` inputs, which are as large as the weight, to the outputs.
  template <typename Step>
  void update(const KernelCall& call, std::size_t arrays, const Step& step) const {
    const float gate = *call.input(call.inputs.size() - 1);
    if (std::isnan(gate)) {
      for (std::size_t i = 0; i < arrays; ++i)
        std::memmove(call.output(i), call.input(i), size_ * sizeof(float));
      return;
    }
    parallel_for(size_, grain_for(static_cast<std::int64_t>(arrays)),
                 [&](std::int64_t begin, std::int64_t end) { step(scales_ ? gate : 1, begin, end); });
  }

 private:
  bool scales_;
  std::int64_t size_;
};

class AdamKernel final : public AdaptiveKernel {
 public:
  AdamKernel(const AdamUpdate& op, const KernelRequest& request)
      : AdaptiveKernel(op, request), rule_(op.rule) {}

  void run(const KernelCall& call) const override {
    advance_clock(rule_, *call.input(AdamUpdate::kGate), *call.input<AdamClock>(AdamUpdate::kClock),
                  *call.output<AdamClock>(AdamUpdate::kClock));
    update(call, AdamUpdate::kClock, [&](float factor, std::int64_t begin, std::int64_t end) {
      HWY_DYNAMIC_DISPATCH(step_adam)(rule_, factor, call, begin, end);
    });
  }

 private:
  AdamRule rule_;
};

class RmsPropKernel final : public AdaptiveKernel {
 public:
  RmsPropKernel(const RmsPropUpdate& op, const KernelRequest& request)
      : AdaptiveKernel(op, request), rule_(op.rule) {}

  void run(const KernelCall& call) const override {
    update(call, call.outputs.size(), [&](float factor, std::int64_t begin, std::int64_t end) {
      HWY_DYNAMIC_DISPATCH(step_rms_prop)(rule_, factor, call, begin, end);
    });
  }

 private:
  RmsPropRule rule_;
};

const bool adaptive_registered = register_kernel<AdamUpdate, AdamKernel>(Device::Kind::cpu) &&
                                 register_kernel<RmsPropUpdate, RmsPropKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
