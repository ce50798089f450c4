#pragma once

#include <sluice/shape.h>

#include <cstdint>
#include <optional>

namespace sluice::detail {

/// A strided view of a row-major array. No element appears twice, except along a broadcast axis, whose stride
/// is 0. Strides and the offset count elements.
struct Region {
  /// Covers all of an array.
  explicit Region(const Shape& whole);
  /// Covers an array of the shape `stored`, broadcast to `wanted`.
  static Region broadcast(const Shape& stored, const Shape& wanted);

  /// Keeps `count` indices of an axis.
  Region& cut(int axis, std::int64_t first, std::int64_t count, std::int64_t step = 1);

  /// Returns whether its elements follow each other in memory, in row-major order.
  [[nodiscard]] bool is_contiguous() const;
  /// Returns the same elements under another shape, if strides can express that.
  [[nodiscard]] std::optional<Region> reshaped(const Shape& wanted) const;
  /// Returns the part that `inner`, a slice or a transpose of a row-major copy of this region, would take.
  [[nodiscard]] std::optional<Region> composed_with(const Region& inner) const;
  friend bool operator==(const Region&, const Region&) = default;

  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
};

}  // namespace sluice::detail
