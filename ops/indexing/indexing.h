#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// Describes how int64 indices gather from a table (outer, size, inner) to give (outer, count, inner).
struct GatherShape {
  std::int64_t outer;
  std::int64_t size;
  std::int64_t count;
  std::int64_t inner;
  /// If this is set, each gathered element has its own index. Otherwise all share `count` indices.
  bool per_element;
  /// If this is set, a negative index counts from the end.
  bool wraps = true;
  /// `RowIndices` has made the indices, and has reported any that is out of range.
  bool is_checked = false;
};

/// Describes a gather of `count` indices along an axis, counted from 0, of a table of this shape.
GatherShape picking_from(const Shape& table, int axis, std::int64_t count, bool per_element);

/// (table, indices) -> the gathered elements. An index out of range raises the fault.
struct Take final : Op {
  Take(std::string_view called, const GatherShape& how, const Shape& result)
      : function(called), picking(how), shape(result) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0), .strided_inputs = slots(1)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(1)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::string_view function;
  GatherShape picking;
  Shape shape;
};

/// (table, indices, values) -> the table with the values added at the indices, or put there.
struct Scatter final : Op {
  Scatter(std::string_view called, const GatherShape& how, bool sums)
      : function(called), picking(how), adds(sums) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0, 2), .strided_inputs = slots(1), .updates_part = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(1)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::string_view function;
  GatherShape picking;
  bool adds;
};

/// (table, indices, values) -> the table with the largest, or the smallest, of each position's values. They
/// are float32, float64 or int64.
struct ScatterExtreme final : Op {
  ScatterExtreme(std::string_view called, const GatherShape& how, bool takes_maximum, bool with_self)
      : function(called), picking(how), is_maximum(takes_maximum), includes_self(with_self) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0, 2), .strided_inputs = slots(1)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[0].with(Layout::row_major)};
  }
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override {
    return {.inputs = includes_self ? slots(0, 1, 2) : slots(1, 2), .outputs = slots(0)};
  }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::string_view function;
  GatherShape picking;
  bool is_maximum;
  /// The table's own element is one of the values. Otherwise it stays only where there are none.
  bool includes_self;
};

/// (offset, indices...) -> a vector with offset + Σ index·stride, for each element of `before`, of the
/// indices and of `after`, in that order. The indices are int64 arrays of one shape, and may count from the
/// end. One that is out of range raises the fault, and gives -1.
struct RowIndices final : Op {
  [[nodiscard]] std::string_view name() const override { return "index"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  /// These have the sizes and the strides of the sliced axes on either side.
  Region before{Shape()};
  Region after{Shape()};
  /// These three have an entry for each index array.
  Shape sizes;
  Shape strides;
  Shape users_axes;
};

}  // namespace sluice::detail
