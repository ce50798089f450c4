#include "ops/optimizer/update.h"

#include <array>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/optimizer/adaptive.h"
#include "ops/optimizer/row_sparse.h"
#include "ops/optimizer/sgd.h"

namespace sluice::detail {

OpPtr float32_update(const UpdateRule& rule, bool scales) {
  if (const auto* sgd = std::get_if<SgdRuleOf<double>>(&rule))
    return make_recycled<SgdUpdate>(sgd->as<float>(), scales);
  if (const auto* adam = std::get_if<AdamRuleOf<double>>(&rule))
    return make_recycled<AdamUpdate>(adam->as<float>(), scales);
  return make_recycled<RmsPropUpdate>(std::get<RmsPropRuleOf<double>>(rule).as<float>(), scales);
}

void apply_update(const UpdateRule& rule, bool scales, const UpdateOperands& operands) {
  const auto& [weight, state, gradient, rows, rate, gate] = operands;
  if (weight.size() == 0) return;
  std::vector<Array> inputs;
  inputs.reserve(state.size() + 5);
  inputs.push_back(weight);
  inputs.insert(inputs.end(), state.begin(), state.end());
  inputs.insert(inputs.end(), {gradient, rate, gate});
  if (rows.defined()) inputs.push_back(rows);
  const OpPtr op = rows.defined() || weight.dtype() == DType::float64
                       ? OpPtr(make_recycled<RowUpdate>(rule, scales, rows.defined()))
                       : float32_update(rule, scales);
  apply_into(op, inputs, std::span(inputs).first(state.size() + 1), Where::current());
}

std::string_view RowUpdate::name() const {
  constexpr std::array<std::string_view, 3> kLazy{"lazy_sgd_update", "lazy_adam_update",
                                                  "lazy_rms_prop_update"};
  return kLazy.at(rule.index()).substr(is_lazy ? 0 : std::string_view("lazy_").size());
}

void RowUpdate::describe(Attributes& attributes) const {
  if (const auto* sgd = std::get_if<SgdRuleOf<double>>(&rule)) {
    attributes.add("momentum", sgd->momentum);
    attributes.add("weight_decay", sgd->weight_decay);
    if (sgd->nesterov) attributes.add("nesterov", 1);
  } else if (const auto* adam = std::get_if<AdamRuleOf<double>>(&rule)) {
    attributes.add("beta1", adam->beta1);
    attributes.add("beta2", adam->beta2);
    attributes.add("epsilon", adam->epsilon);
    attributes.add("weight_decay", adam->weight_decay);
    attributes.add("decoupled_decay", adam->decoupled_decay);
  } else {
    const auto& rms = std::get<RmsPropRuleOf<double>>(rule);
    attributes.add("alpha", rms.alpha);
    attributes.add("epsilon", rms.epsilon);
    attributes.add("weight_decay", rms.weight_decay);
    attributes.add("momentum", rms.momentum);
    if (rms.centered) attributes.add("centered", 1);
  }
  if (scales) attributes.add("scales", 1);
}

std::vector<TensorType> RowUpdate::infer(std::span<const TensorType> inputs) const {
  const TensorType& weight = inputs[0];
  const std::span floats = inputs.first(inputs.size() - (is_lazy ? 1 : 0));
  for (const TensorType& type : floats) {
    require(type.dtype == weight.dtype, "the weight is {}, but an operand is {}", to_string(weight.dtype),
            to_string(type.dtype));
  }
  const std::size_t gradient = floats.size() - 3;
  const Shape expected = is_lazy ? shape_of_rows(weight.shape, inputs.back().shape.size()) : weight.shape;
  require(inputs[gradient].shape == expected, "the gradient must be {}, but is {}", expected,
          inputs[gradient].shape);
  std::vector<TensorType> outputs;
  for (const TensorType& type : inputs.first(gradient)) outputs.push_back(type.with(Layout::row_major));
  return outputs;
}

}  // namespace sluice::detail
