#include "ops/optimizer/adaptive_cuda.h"

#include <vector>

#include "ops/cuda/grouped.h"
#include "ops/optimizer/adaptive.h"
#include "ops/optimizer/gradient_input_cuda.h"

namespace sluice::detail::cuda {
namespace {

InOutArray renewed(const KernelCall& call, std::size_t index) {
  return {call.input(index), call.output(index)};
}

template <typename Body>
class UpdateKernel : public GroupedKernel<Body> {
 protected:
  UpdateKernel(const AdaptiveUpdate& op, const KernelRequest& request)
      : scales_(op.scales), packs_{request.outputs[0].shape.size()}, gradient_(request, this->needs_) {}

  [[nodiscard]] UpdateArgs descent_of(const KernelCall& call) const {
    const std::size_t first = call.outputs.size();
    return {.scales = scales_,
            .packs = packs_,
            .gradient = gradient_.of(call),
            .rate = call.input(first + 1),
            .gate = call.input(first + 2)};
  }

  bool scales_;
  Packs packs_;
  GradientInput gradient_;
};

class ClockKernel final : public GroupedKernel<AdvanceClock> {
 public:
  explicit ClockKernel(const AdamUpdate& op) : rule_(op.rule) {}

 private:
  [[nodiscard]] ForEach<AdvanceClock> program(const KernelCall& call) const override {
    return {1, AdvanceClock{.rule = rule_,
                            .gate = call.input(AdamUpdate::kGate),
                            .clock = call.input<AdamClock>(AdamUpdate::kClock),
                            .new_clock = call.output<AdamClock>(AdamUpdate::kClock)}};
  }

  AdamRule rule_;
};

class MomentsKernel final : public UpdateKernel<StepAdam> {
 public:
  MomentsKernel(const AdamUpdate& op, const KernelRequest& request)
      : UpdateKernel(op, request), rule_(op.rule) {}

 private:
  [[nodiscard]] ForEach<StepAdam> program(const KernelCall& call) const override {
    return {packs_.count(), StepAdam{.rule = rule_,
                                     .descent = descent_of(call),
                                     .clock = call.output<AdamClock>(AdamUpdate::kClock),
                                     .weight = renewed(call, AdamUpdate::kWeight),
                                     .mean = renewed(call, AdamUpdate::kMean),
                                     .square = renewed(call, AdamUpdate::kSquare)}};
  }

  AdamRule rule_;
};

/// Takes two launches, one for the clocks and one for the weights, for a whole group of parameters.
class AdamKernel final : public Kernel {
 public:
  AdamKernel(const AdamUpdate& op, const KernelRequest& request) : clock_(op), moments_(op, request) {
    needs_ = moments_.needs();
  }

  void run(const KernelCall& call) const override {
    clock_.run(call);
    moments_.run(call);
  }

  void run_together(std::span<const KernelRun> runs) const override {
    std::vector<KernelRun> clocks;
    std::vector<KernelRun> moments;
    for (const auto& [kernel, call] : runs) {
      const auto* adam = static_cast<const AdamKernel*>(kernel);
      clocks.push_back({&adam->clock_, call});
      moments.push_back({&adam->moments_, call});
    }
    clock_.run_together(clocks);
    moments_.run_together(moments);
  }

 private:
  ClockKernel clock_;
  MomentsKernel moments_;
};

class RmsPropKernel final : public UpdateKernel<StepRmsProp> {
 public:
  RmsPropKernel(const RmsPropUpdate& op, const KernelRequest& request)
      : UpdateKernel(op, request), rule_(op.rule) {}

 private:
  [[nodiscard]] ForEach<StepRmsProp> program(const KernelCall& call) const override {
    return {
        packs_.count(),
        StepRmsProp{.rule = rule_,
                    .descent = descent_of(call),
                    .weight = renewed(call, 0),
                    .square = renewed(call, 1),
                    .mean = rule_.centered ? renewed(call, 2) : InOutArray{},
                    .velocity = rule_.momentum != 0 ? renewed(call, call.outputs.size() - 1) : InOutArray{}}};
  }

  RmsPropRule rule_;
};

const bool adaptive_registered =
    register_kernel<AdamUpdate, AdamKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
    register_kernel<RmsPropUpdate, RmsPropKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
