#include "ops/expression/fused.h"

#include <algorithm>

#include "ops/core/checks.h"
#include "ops/expression/formula.h"

namespace sluice::detail {
namespace {

Expression expression_of(const Op& op, const KernelRequest& request) {
  if (const auto* fused = dynamic_cast<const Fused*>(&op)) return fused->expression();
  ExpressionBuilder builder;
  std::vector<ExpressionBuilder::Value> operands;
  for (const TensorType& input : request.inputs)
    operands.push_back(builder.input(operands.size(), input.dtype));
  if (const auto* reduce = dynamic_cast<const Reduce*>(&op)) {
    builder.add_result(operands[0], reduce->reduction, request.outputs[0].dtype);
  } else {
    builder.add_result(builder.apply(op, operands, request.outputs[0].dtype)[0]);
  }
  return builder.finish();
}

std::pair<Shape, Slots> domain_and_axes(const Op& op, const KernelRequest& request) {
  if (const auto* fused = dynamic_cast<const Fused*>(&op))
    return {fused->domain(request.inputs).shape, fused->axes()};
  if (const auto* reduce = dynamic_cast<const Reduce*>(&op)) return {request.inputs[0].shape, reduce->axes};
  return {request.outputs[0].shape, 0};
}

}  // namespace

Fused::Fused(Expression expression, const TensorType& domain, Slots axes)
    : expression_(std::move(expression)), text_(expression_.text()), domain_(domain), axes_(axes) {}

Fused::Fused(Expression expression, const Formula& formula)
    : expression_(std::move(expression)), text_(expression_.text()), formula_(&formula) {}

std::string_view Fused::name() const { return formula_ != nullptr ? formula_->name() : "fused"; }

void Fused::describe(Attributes& attributes) const {
  attributes.add_text(text_);
  if (!domain_) return;
  // Two orders of the same terms may differ in what they can overwrite.
  for (std::size_t output = 0; output < expression_.results.size() && expression_.results.size() > 1;
       ++output) {
    if (in_place(output) != kAllSlots && !expression_.results[output].reduction)
      attributes.add_text(fmt::format("y{} spares {:#b}", output, static_cast<Slots>(~in_place(output))));
  }
  attributes.add_text("over " + to_string(domain_->shape));
  if (axes_ != 0) attributes.add("axis_bits", axes_);
}

Traits Fused::traits() const {
  Traits traits{.differentiable_outputs = 0, .strided_inputs = kAllSlots};
  for (std::size_t output = 0; output < expression_.results.size(); ++output)
    traits.differentiable_outputs |= is_floating(expression_.results[output].dtype) ? slot(output) : 0;
  return traits;
}

TensorType Fused::domain(std::span<const TensorType> inputs) const {
  if (domain_) return *domain_;
  Shape shape = inputs[0].shape;
  for (const TensorType& input : inputs.subspan(1)) shape = broadcast_shapes(shape, input.shape);
  return inputs[0].with(shape);
}

std::vector<TensorType> Fused::infer(std::span<const TensorType> inputs) const {
  const TensorType whole = domain(inputs);
  std::vector<TensorType> types;
  for (const auto& [term, dtype, reduction] : expression_.results)
    types.push_back({reduction ? reduced_shape(whole.shape, axes_, true) : whole.shape, dtype, whole.device});
  return types;
}

/// A result is stored as soon as it has been computed, so it may replace the inputs that nothing reads after
/// that.
Slots Fused::in_place(std::size_t output) const {
  const auto& [terms, results] = expression_;
  if (results[output].reduction) return 0;
  Slots allowed = kAllSlots;
  const auto forbid = [&](TermId id) {
    if (terms[id].kind == Term::Kind::input) allowed &= ~slot(terms[id].operands[0]);
  };
  for (const Term& later : std::span(terms).subspan(results[output].term + 1)) {
    for (int i = 0; i < later.arity(); ++i) forbid(later.operands[i]);
  }
  for (const Expression::Result& result : results) forbid(result.term);
  return allowed;
}

std::vector<Array> Fused::gradient(const Backward& backward) const {
  return formula_ != nullptr ? formula_->gradient(backward) : Op::gradient(backward);
}

FusedLoops::FusedLoops(const Op& op, const KernelRequest& request) : expression(expression_of(op, request)) {
  const auto [domain, axes] = domain_and_axes(op, request);
  inputs.reserve(request.inputs.size() + request.outputs.size());
  for (std::size_t i = 0; i < request.inputs.size(); ++i)
    inputs.emplace_back(request.inputs[i], request.view(i));

  Layout layout = elementwise_layout(request.inputs, domain);
  bool has_whole_output = false;
  for (std::size_t i = 0; i < request.outputs.size(); ++i) {
    if (expression.results[i].reduction) continue;
    has_whole_output = true;
    if (request.outputs[i].shape != domain) layout = Layout::row_major;
  }
  for (const Expression::Result& result : expression.results) {
    outputs.emplace_back(result.reduction ? TensorType{reduced_shape(domain, axes, true), result.dtype}
                                          : stored_as({domain, result.dtype}, layout));
  }

  WalkedInput leader = stored_as({.shape = domain}, layout);
  const auto whole_input =
      std::ranges::find(inputs, domain, [](const WalkedInput& input) { return input.type.shape; });
  if (!has_whole_output && whole_input != inputs.end()) leader = *whole_input;
  loops = loop_nest(domain, leader, inputs);

  const auto is_kept = [&, rank = domain.rank(), over = axes](const Loop& loop) {
    return !contains(over, loop.axis + rank);
  };
  const auto inside = std::find_if_not(loops.rbegin(), loops.rend(), is_kept).base();
  const auto first_reduced = std::stable_partition(loops.begin(), inside, is_kept);
  for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
    if (is_kept(*loop)) kept_loops.push_back(*loop);
    (loop < first_reduced || first_reduced == inside ? outer : loop < inside ? reduced : inner) *= loop->size;
  }
}

KernelNeeds FusedLoops::needs() const {
  KernelNeeds needs{.strided_inputs = kAllSlots};
  for (const WalkedInput& input : inputs) needs.input_layouts.push_back(input.type.layout);
  for (const WalkedInput& output : outputs) needs.output_layouts.push_back(output.type.layout);
  constexpr double kLanesOfCost = 16;
  needs.cycles = static_cast<double>(steps()) * expression.cost() / kLanesOfCost;
  return needs;
}

}  // namespace sluice::detail
