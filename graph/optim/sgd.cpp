#include <sluice/ops/creation.h>

#include "graph/optim/optimizer.h"

namespace sluice {
namespace detail {
namespace {

class SgdOptimizer final : public OptimizerState {
 public:
  SgdOptimizer(const std::vector<optim::Group>& groups, const optim::SgdOptions& sgd,
               const optim::StepOptions& step)
      : OptimizerState(groups, sgd.learning_rate, sgd.weight_decay, step), rule_(checked_rule(sgd)) {
    for (Slot& slot : slots_) {
      // Only the lazy update works without a velocity, which would double the memory of a large table.
      if (!slot.is_sparse || rule_.momentum != 0) slot.state = {zeros_like(slot.weight)};
    }
  }

  [[nodiscard]] UpdateRule rule(double weight_decay) const override { return with_decay(weight_decay); }
  [[nodiscard]] std::vector<std::string> state_names() const override { return {"sgd_velocity"}; }
  [[nodiscard]] std::optional<SgdRule> rule_for_servers() const override { return with_decay(1).as<float>(); }

 private:
  [[nodiscard]] SgdRuleOf<double> with_decay(double weight_decay) const {
    return {.momentum = rule_.momentum, .weight_decay = weight_decay, .nesterov = rule_.nesterov};
  }

  SgdRuleOf<double> rule_;
};

}  // namespace

SgdRuleOf<double> checked_rule(const optim::SgdOptions& options) {
  check_setting("learning rate", options.learning_rate);
  check_setting("momentum", options.momentum);
  check_setting("weight decay", options.weight_decay);
  return {.momentum = options.momentum, .weight_decay = options.weight_decay, .nesterov = options.nesterov};
}

}  // namespace detail

optim::Sgd::Sgd(const std::vector<nn::Parameter>& parameters, const SgdOptions& options,
                const StepOptions& step, Where where)
    : Sgd(detail::one_group(parameters), options, step, where) {}

optim::Sgd::Sgd(const std::vector<Group>& groups, const SgdOptions& options, const StepOptions& step,
                Where where)
    : Optimizer(detail::make_optimizer<detail::SgdOptimizer>("Sgd", groups, options, step, where)) {}

}  // namespace sluice
