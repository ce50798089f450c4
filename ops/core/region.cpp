#include "ops/core/region.h"

#include <cstdlib>

namespace sluice::detail {

Region::Region(const Shape& whole) : shape(whole), strides(whole) {
  std::int64_t stride = 1;
  for (int axis = whole.rank() - 1; axis >= 0; stride *= whole[axis--]) strides[axis] = stride;
}

Region Region::broadcast(const Shape& stored, const Shape& wanted) {
  Region region(wanted);
  std::int64_t stride = 1;
  for (int axis = -1; axis >= -wanted.rank(); --axis) {
    const std::int64_t size = -axis > stored.rank() ? 1 : stored[axis];
    region.strides[axis] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return region;
}

Region& Region::cut(int axis, std::int64_t first, std::int64_t count, std::int64_t step) {
  if (count > 0) offset += first * strides[axis];
  if (count > 1) strides[axis] *= step;
  shape[axis] = count;
  return *this;
}

bool Region::is_contiguous() const {
  const Region dense(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

std::optional<Region> Region::reshaped(const Shape& wanted) const {
  if (wanted == shape) return *this;
  if (shape.size() == 0) return std::nullopt;
  Region result(wanted);
  result.offset = offset;
  // From the last axis on, each new axis takes a factor of the current run of evenly spaced elements. The run
  // is extended by the next old axis until it has that factor.
  int old = shape.rank();
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (int axis = wanted.rank() - 1; axis >= 0; --axis) {
    while (run % wanted[axis] != 0) {
      if (shape[--old] == 1) continue;
      if (run == 1) stride = strides[old];
      if (strides[old] != stride * run) return std::nullopt;
      run *= shape[old];
    }
    result.strides[axis] = stride;
    stride *= wanted[axis];
    run /= wanted[axis];
  }
  return result;
}

std::optional<Region> Region::composed_with(const Region& inner) const {
  if (inner.shape.size() == 0) return std::nullopt;
  const Shape dense = Region(shape).strides;
  Shape first = shape;  // the index of inner's first element
  Region result = inner;
  result.offset = offset;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    first[axis] = inner.offset / dense[axis] % shape[axis];
    result.offset += first[axis] * strides[axis];
  }
  unsigned used = 0;
  for (int axis = 0; axis < inner.shape.rank(); ++axis) {
    if (inner.shape[axis] == 1) continue;
    int along = 0;
    while (along < shape.rank() && (shape[along] == 1 || dense[along] > std::abs(inner.strides[axis])))
      ++along;
    if (along == shape.rank() || inner.strides[axis] % dense[along] != 0 || (used & (1U << along)) != 0)
      return std::nullopt;
    used |= 1U << along;
    const std::int64_t step = inner.strides[axis] / dense[along];
    const std::int64_t last = first[along] + ((inner.shape[axis] - 1) * step);
    if (last < 0 || last >= shape[along]) return std::nullopt;
    result.strides[axis] = step * strides[along];
  }
  return result;
}

}  // namespace sluice::detail
