#include "ops/update/sgd.h"

#include <sluice/ops/creation.h>

#include "graph/nn/optimizer.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"

namespace sluice {
namespace detail {
namespace {

class SgdOptimizer final : public OptimizerState {
 public:
  SgdOptimizer(const std::vector<nn::Parameter>& parameters, const optim::SgdOptions& sgd,
               const optim::StepOptions& step)
      : OptimizerState(parameters, sgd.learning_rate, step), rule_(checked_rule(sgd)) {
    for (Slot& slot : slots_) slot.state = {zeros(slot.weight.shape(), {.device = slot.weight.device()})};
  }

  void update(const Slot& slot, const Array& gradient, const Array& gate, bool scales) const override {
    SgdRule rule = rule_;
    if (!slot.decay) rule.weight_decay = 0;
    const Array& velocity = slot.state[0];
    apply_into(SgdUpdate(rule, scales), {slot.weight, velocity, gradient, slot.rate, gate},
               {slot.weight, velocity});
  }

  [[nodiscard]] std::string describe() const override { return to_string(SgdUpdate(rule_)); }
  [[nodiscard]] SgdRule rule_for_servers() const override { return rule_; }

 private:
  SgdRule rule_;
};

}  // namespace

SgdRule checked_rule(const optim::SgdOptions& options) {
  check_setting("learning rate", options.learning_rate);
  check_setting("momentum", options.momentum);
  check_setting("weight decay", options.weight_decay);
  return {.momentum = static_cast<float>(options.momentum),
          .weight_decay = static_cast<float>(options.weight_decay),
          .nesterov = options.nesterov};
}

}  // namespace detail

optim::Sgd::Sgd(const std::vector<nn::Parameter>& parameters, const SgdOptions& options,
                const StepOptions& step, Where where)
    : Optimizer(detail::checked_call("Sgd", where, [&] {
        const detail::Attribution attribution(where);
        const detail::StayingPut placed;
        return std::make_shared<detail::SgdOptimizer>(parameters, options, step);
      })) {}

}  // namespace sluice
