#pragma once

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

/// (a, b) -> function(a, b), broadcast.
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
  BinaryWithNumber(BinaryFunction which, float value, bool first)
      : function(which), number(value), number_first(first) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  BinaryFunction function;
  float number;
  bool number_first;
};

/// (x, ...) -> x taken through the links, in one pass over memory. Each link `with_input` takes the next
/// input. Every value on the way has the result's shape. Only fusion makes one.
struct Chain final : Op {
  Chain(std::vector<Link> steps, const TensorType& type) : links(std::move(steps)), result(type) {}
  [[nodiscard]] std::string_view name() const override { return "chain"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> /*inputs*/) const override {
    return {result};
  }
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return kAllSlots; }

  std::vector<Link> links;
  TensorType result;
};

/// Any of the operators above as a chain from its first input. Empty for other operators.
std::vector<Link> links_of(const Op& op);

Array binary(BinaryFunction function, const Array& a, const Array& b, Where where = Where::current());

}  // namespace sluice::detail
