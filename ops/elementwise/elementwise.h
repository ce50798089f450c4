#pragma once

#include <sluice/ops/elementwise.h>

#include "ops/core/op.h"
#include "ops/elementwise/functions.h"

namespace sluice::detail {

/// (x) -> function(x).
struct Unary final : Op {
  explicit Unary(UnaryFunction which) : function(which) {}
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  UnaryFunction function;
};

/// (a, b) -> function(a, b), broadcast. The two have one type, or both fit a float.
struct Binary final : Op {
  explicit Binary(BinaryFunction which) : function(which) {}
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0, 1); }
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  BinaryFunction function;
};

/// (x) -> function(x, number), or function(number, x) if `number_first`.
struct BinaryWithNumber final : Op {
  BinaryWithNumber(BinaryFunction which, double value, bool first)
      : function(which), number(value), number_first(first) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  BinaryFunction function;
  double number;
  bool number_first;
};

/// (condition, a, b) -> a where the boolean condition holds and b elsewhere, broadcast. The last two have one
/// type.
struct Select final : Op {
  [[nodiscard]] std::string_view name() const override { return "where"; }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(1, 2), .strided_inputs = kAllSlots};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(1, 2); }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(0)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
};

/// These promote their operands, as the public functions do.
Array unary(UnaryFunction function, const Array& x, Where where = Where::current());
Array binary(BinaryFunction function, const Operand& a, const Operand& b);
/// Returns `a` where `b` is positive, and 0 elsewhere even if `a` is not finite.
inline Array masked(const Operand& a, const Operand& b) {
  return binary(BinaryFunction::relu_backward, a, b);
}

/// Returns the promoted type of two operands. A scalar takes the array's type, unless its kind is higher.
DType common_type(const Operand& a, const Operand& b);

}  // namespace sluice::detail
