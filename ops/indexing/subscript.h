// Resolves the indices of `x(...)` against the shape of x.
#pragma once

#include <sluice/ops/indexing.h>

#include <vector>

#include "ops/core/array_data.h"
#include "ops/core/region.h"

namespace sluice::detail {

/// The elements that integers and slices take from a base.
struct AxisSlices final : Slicing {
  static constexpr int kNewAxis = -1;

  explicit AxisSlices(const Shape& base) : slices(base.rank()), region(base) {}
  [[nodiscard]] Array read(const Array& base) const override;
  void write(Array base, const Array& values) const override;
  [[nodiscard]] Shape view_shape() const;

  /// There is one for each axis of the base. An integer is a slice of one element.
  std::vector<Slice> slices;
  Region region;
  /// For each axis of the view, this has the base's axis, or `kNewAxis`.
  std::vector<int> axes;
};

/// An index array or a mask, and the first axis of the view that it indexes.
struct ArrayAxis {
  Array indices;
  int axis;
  /// This is the axis of the array that the user indexed, for errors.
  int users_axis;
};

/// The arrays among the indices apply to the view that the others give, in which their axes are whole.
struct Subscript {
  /// Throws unless the indices fit x.
  Subscript(const Array& x, std::span<const AxisIndex> indices);
  [[nodiscard]] Array view() const;

  Array base;
  std::shared_ptr<AxisSlices> slicing;
  std::vector<ArrayAxis> arrays;
  /// The axes that the arrays broadcast to go to this place among the other axes of the result. As in NumPy,
  /// that is the front if a slice, an ellipsis or a new axis separates any two of the arrays and the
  /// integers.
  int place = 0;
};

/// Returns the values as an array of the target's type and device, without leading axes of size 1.
Array values_for(const Array& target, const Operand& values);

}  // namespace sluice::detail
