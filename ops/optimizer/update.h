// Applies an update rule to a weight, with the operator that suits the weight's type and its gradient.
#pragma once

#include <span>
#include <variant>

#include "ops/core/op.h"
#include "ops/optimizer/adaptive_step.h"

namespace sluice::detail {

/// The settings are rounded to the weight's type when they are used.
using UpdateRule = std::variant<SgdRuleOf<double>, AdamRuleOf<double>, RmsPropRuleOf<double>>;

/// Returns the operator that updates all of a float32 weight. See `SgdUpdate` for `scales`.
OpPtr float32_update(const UpdateRule& rule, bool scales);

struct UpdateOperands {
  const Array& weight;
  std::span<const Array> state;
  const Array& gradient;
  /// If this is defined, it and `gradient` come from `coalesce`, and only these rows are updated.
  const Array& rows;
  const Array& rate;
  const Array& gate;
};

/// Updates the weight and its state in place.
void apply_update(const UpdateRule& rule, bool scales, const UpdateOperands& operands);

/// (weight, state..., gradient, rate, gate[, rows]) -> (weight, state...), in float32 or float64. The state,
/// the rate, the gate and `scales` are as for the rule's float32 operator, except that SGD without momentum
/// needs no state. With rows, the update is lazy: it reads and writes no other row.
struct RowUpdate final : Op {
  RowUpdate(const UpdateRule& settings, bool by_gate, bool has_rows)
      : rule(settings), scales(by_gate), is_lazy(has_rows) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = 0, .weight_gradient = true, .updates_part = is_lazy};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return slots(output); }

  UpdateRule rule;
  bool scales;
  bool is_lazy;
};

}  // namespace sluice::detail
