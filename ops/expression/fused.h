#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/expression/expression.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"

namespace sluice::detail {

class Formula;

/// (x, ...) -> the results of an expression, in one pass over memory. The inputs broadcast to the domain. A
/// result has an element for each of the domain's, or is reduced over `axes`, and a graph may give it any
/// shape of that size.
class Fused final : public Op {
 public:
  /// The graph's fuser makes these, which have no gradient. Only the shape and the device of `domain` matter.
  Fused(Expression expression, const TensorType& domain, Slots axes);
  /// This is a call of a formula, whose domain is what its inputs broadcast to.
  Fused(Expression expression, const Formula& formula);

  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = kAllSlots}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  [[nodiscard]] const Expression& expression() const { return expression_; }
  [[nodiscard]] TensorType domain(std::span<const TensorType> inputs) const;
  [[nodiscard]] Slots axes() const { return axes_; }

 private:
  Expression expression_;
  std::string text_;
  std::optional<TensorType> domain_;
  Slots axes_ = 0;
  const Formula* formula_ = nullptr;
};

/// Lays out the loops of a `Fused`, of an element-wise operator or of a `Reduce`, for the kernels of both
/// devices. They follow the operands' order in memory, except that the reduced loops are adjacent.
struct FusedLoops {
  FusedLoops(const Op& op, const KernelRequest& request);

  [[nodiscard]] KernelNeeds needs() const;
  [[nodiscard]] std::int64_t steps() const { return outer * reduced * inner; }

  Expression expression;
  /// These point into the request.
  std::vector<WalkedInput> inputs;
  /// Each has the domain's shape, with 1 for the axes that it is reduced over.
  std::vector<WalkedInput> outputs;
  std::vector<Loop> loops;
  /// Lists the loops that are not reduced.
  std::vector<Loop> kept_loops;
  /// These count the steps of the loops outside the reduced ones, of those, and of the loops inside them.
  std::int64_t outer = 1;
  std::int64_t reduced = 1;
  std::int64_t inner = 1;
};

}  // namespace sluice::detail
