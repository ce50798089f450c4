// Slices, transposes, joins and splits all copy regions out of one array or into one. Each of the two
// operators is the other's gradient.
#pragma once

#include <sluice/ops/arrangement.h>

#include "ops/core/op.h"

namespace sluice::detail {

/// The indices that a `Slice` takes from an axis.
struct SliceBounds {
  std::int64_t first;
  std::int64_t count;
  std::int64_t step;
};
/// Throws if the step is 0.
SliceBounds bounds_of(const Slice& range, std::int64_t size, int axis);

/// (x) -> a copy of each region. The regions do not overlap.
struct Extract final : Op {
  Extract(std::string_view called, std::vector<Region> parts) : function(called), regions(std::move(parts)) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_outputs = kAllSlots}; }
  [[nodiscard]] const Region* copied_region(std::size_t output) const override {
    return has_run_time_offset ? nullptr : &regions[output];
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::string_view function;
  std::vector<Region> regions;
  /// The last input is an int64 scalar that is added to the offsets, so that one plan serves every position.
  bool has_run_time_offset = false;
};

/// (part, ..., [base]) -> the base, or zeros, with each part in its region. All have one type.
struct Assemble final : Op {
  Assemble(std::string_view called, const Shape& whole, std::vector<Region> parts, bool onto_base)
      : function(called), shape(whole), regions(std::move(parts)), has_base(onto_base) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Traits traits() const override { return {.updates_part = has_base}; }
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override {
    return has_base ? slots(regions.size()) : 0;
  }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  /// Returns whether the regions cover the whole result.
  [[nodiscard]] bool is_covered() const;

  std::string_view function;
  Shape shape;
  std::vector<Region> regions;
  bool has_base;
  /// This is as in `Extract`.
  bool has_run_time_offset = false;
};

/// Returns the region of an `Extract` or an `Assemble` that has just one, and otherwise null.
const Region* only_region(const Op& op);

std::vector<Array> extract(std::string_view name, const Array& x, std::vector<Region> regions);
/// Applies `Assemble`. If there is one more operand than there are regions, the last operand is the base.
Array assemble(std::string_view name, const Shape& shape, std::vector<Region> regions,
               std::span<const Array> operands);

}  // namespace sluice::detail
