#include "ops/optimizer/adaptive.h"

#include "ops/core/checks.h"
#include "ops/kernel/elements.h"

namespace sluice::detail {

std::vector<TensorType> AdaptiveUpdate::infer(std::span<const TensorType> inputs) const {
  const std::size_t gradient = inputs.size() - 3;
  require_float32(inputs.first(gradient));
  require_float32(inputs.last(fits_float(inputs[gradient].dtype) ? 2 : 3));
  require(inputs[gradient].shape == inputs[0].shape, "the weight is {}, but its gradient is {}",
          inputs[0].shape, inputs[gradient].shape);
  std::vector<TensorType> outputs;
  for (const TensorType& type : inputs.first(gradient)) outputs.push_back(type.with(Layout::row_major));
  return outputs;
}

void AdamUpdate::describe(Attributes& attributes) const {
  attributes.add("beta1", rule.beta1);
  attributes.add("beta2", rule.beta2);
  attributes.add("epsilon", rule.epsilon);
  if (rule.weight_decay != 0) attributes.add("weight_decay", rule.weight_decay);
  if (rule.decoupled_decay != 0) attributes.add("decoupled_decay", rule.decoupled_decay);
  if (scales) attributes.add("scales", 1);
}

void RmsPropUpdate::describe(Attributes& attributes) const {
  attributes.add("alpha", rule.alpha);
  attributes.add("epsilon", rule.epsilon);
  attributes.add("weight_decay", rule.weight_decay);
  attributes.add("momentum", rule.momentum);
  if (rule.centered) attributes.add("centered", 1);
  if (scales) attributes.add("scales", 1);
}

}  // namespace sluice::detail
