// Implements the Adam, AdamW and RMSProp optimisers.
#include <sluice/ops/creation.h>

#include "graph/optim/optimizer.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

using Groups = std::vector<optim::Group>;

double checked_share(const char* name, double value) {
  require(value >= 0 && static_cast<float>(value) < 1, "{} must be at least 0 and below 1, but is {}", name,
          value);
  return value;
}

double checked_epsilon(double value) {
  require(std::isfinite(value) && static_cast<float>(value) > 0,
          "epsilon must be finite and above 0, but is {}", value);
  return value;
}

void add_zeros(OptimizerState::Slot& slot, const Shape& shape, int count = 1) {
  while (count-- > 0) slot.state.push_back(zeros(shape, {slot.weight.dtype(), slot.weight.device()}));
}

class AdamOptimizer final : public OptimizerState {
 public:
  template <typename Options>
  AdamOptimizer(const Groups& groups, const Options& adam, const optim::StepOptions& step)
      : OptimizerState(groups, adam.learning_rate, adam.weight_decay, step),
        rule_{.beta1 = checked_share("beta1", adam.beta1),
              .beta2 = checked_share("beta2", adam.beta2),
              .epsilon = checked_epsilon(adam.epsilon),
              .weight_decay = 0,
              .decoupled_decay = 0},
        is_decoupled_(std::is_same_v<Options, optim::AdamWOptions>) {
    for (Slot& slot : slots_) {
      add_zeros(slot, slot.weight.shape(), 2);
      add_zeros(slot, {AdamClock::kFloats});
    }
  }

  [[nodiscard]] UpdateRule rule(double weight_decay) const override {
    AdamRuleOf<double> decaying = rule_;
    (is_decoupled_ ? decaying.decoupled_decay : decaying.weight_decay) = weight_decay;
    return decaying;
  }
  [[nodiscard]] std::vector<std::string> state_names() const override {
    return {"adam_mean", "adam_square", "adam_clock"};
  }
  [[nodiscard]] bool is_per_element(std::size_t part) const override { return part < 2; }

 private:
  AdamRuleOf<double> rule_;
  bool is_decoupled_;
};

class RmsPropOptimizer final : public OptimizerState {
 public:
  RmsPropOptimizer(const Groups& groups, const optim::RmsPropOptions& rms, const optim::StepOptions& step)
      : OptimizerState(groups, rms.learning_rate, rms.weight_decay, step),
        rule_{.alpha = checked_share("alpha", rms.alpha),
              .epsilon = checked_epsilon(rms.epsilon),
              .weight_decay = 0,
              // The kernels of both types must agree on whether there is a velocity.
              .momentum =
                  static_cast<float>(checked_share("the momentum", rms.momentum)) != 0 ? rms.momentum : 0,
              .centered = rms.centered} {
    const int arrays = 1 + (rule_.centered ? 1 : 0) + (rule_.momentum != 0 ? 1 : 0);
    for (Slot& slot : slots_) add_zeros(slot, slot.weight.shape(), arrays);
  }

  [[nodiscard]] UpdateRule rule(double weight_decay) const override {
    RmsPropRuleOf<double> decaying = rule_;
    decaying.weight_decay = weight_decay;
    return decaying;
  }
  [[nodiscard]] std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"rms_square"};
    if (rule_.centered) names.emplace_back("rms_mean");
    if (rule_.momentum != 0) names.emplace_back("rms_velocity");
    return names;
  }

 private:
  RmsPropRuleOf<double> rule_;
};

}  // namespace
}  // namespace detail

namespace optim {

Adam::Adam(const std::vector<nn::Parameter>& parameters, const AdamOptions& options, const StepOptions& step,
           Where where)
    : Adam(detail::one_group(parameters), options, step, where) {}

Adam::Adam(const std::vector<Group>& groups, const AdamOptions& options, const StepOptions& step, Where where)
    : Optimizer(detail::make_optimizer<detail::AdamOptimizer>("Adam", groups, options, step, where)) {}

AdamW::AdamW(const std::vector<nn::Parameter>& parameters, const AdamWOptions& options,
             const StepOptions& step, Where where)
    : AdamW(detail::one_group(parameters), options, step, where) {}

AdamW::AdamW(const std::vector<Group>& groups, const AdamWOptions& options, const StepOptions& step,
             Where where)
    : Optimizer(detail::make_optimizer<detail::AdamOptimizer>("AdamW", groups, options, step, where)) {}

RmsProp::RmsProp(const std::vector<nn::Parameter>& parameters, const RmsPropOptions& options,
                 const StepOptions& step, Where where)
    : RmsProp(detail::one_group(parameters), options, step, where) {}

RmsProp::RmsProp(const std::vector<Group>& groups, const RmsPropOptions& options, const StepOptions& step,
                 Where where)
    : Optimizer(detail::make_optimizer<detail::RmsPropOptimizer>("RmsProp", groups, options, step, where)) {}

}  // namespace optim
}  // namespace sluice
