#include "ops/optimizer/sgd.h"

#include "ops/core/checks.h"
#include "ops/kernel/elements.h"

namespace sluice::detail {

void SgdUpdate::describe(Attributes& attributes) const {
  attributes.add("momentum", rule.momentum);
  attributes.add("weight_decay", rule.weight_decay);
  if (rule.nesterov) attributes.add("nesterov", 1);
  if (scales) attributes.add("scales", 1);
}

std::vector<TensorType> SgdUpdate::infer(std::span<const TensorType> inputs) const {
  require_float32(inputs.first(2));
  require_float32(inputs.subspan(fits_float(inputs[2].dtype) ? 3 : 2));
  const Shape& weight = inputs[0].shape;
  require(inputs[2].shape == weight, "the weight is {}, but its gradient is {}", weight, inputs[2].shape);
  return {inputs[0].with(weight), inputs[0].with(weight)};
}

}  // namespace sluice::detail
