// Holds the arithmetic on boxes that the detection operators share.
#pragma once

#include <sluice/autograd.h>

#include "io/model/precision.h"
#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {

/// Holds the two halves of boxes (..., 4), each an x and a y: two corners, or a centre and a size.
struct Halves {
  Array first;
  Array second;

  static Halves of(const Array& boxes) {
    require(boxes.rank() > 0 && boxes.shape()[-1] == 4, "a box has 4 numbers, but got {}", boxes.shape());
    return {slice(boxes, -1, {0, 2}), slice(boxes, -1, {2, 4})};
  }
  [[nodiscard]] Array boxes() const { return concatenate({first, second}, -1); }
  /// These convert from the other format.
  [[nodiscard]] Halves as_corners() const { return {first - (second / 2), first + (second / 2)}; }
  [[nodiscard]] Halves as_centres() const { return {(first + second) / 2, second - first}; }
};

/// Returns an operand from which boxes are computed. As in MXNet, it gets no gradient.
inline Array coordinates_of(const Array& x) { return to_compute_dtype(detach(x)); }

/// Returns `values` in rows of `width`, with the type and the device of `like`.
inline Array rows_like(const Array& like, const std::vector<double>& values, std::int64_t width) {
  return astype(array(values, {std::ssize(values) / width, width}, like.device()), like.dtype());
}

/// Returns the x and the y of each pixel of images (N, C, H, W), as (H·W, 1, 2).
inline Array pixels_of(const Array& images, DType dtype) {
  const Shape plane = axes_of(images.shape(), 2, 4);
  const auto along = [&](int axis) {
    return broadcast_to(
        reshape(astype(positions_along(images, axis + 2), dtype), along_axis(plane[axis], axis, 2)), plane);
  };
  return reshape(stack({along(1), along(0)}, -1), {plane.size(), 1, 2});
}

/// Picks rows of (batch, count, width) by indices (batch, picks).
inline Array rows_at(const Array& rows, const Array& indices) {
  return take_along_axis(rows, expand_dims(indices, -1), 1);
}

/// Returns the places of the marked elements of each row, in order, followed by the others.
inline Array marked_first(const Array& marks) {
  return argsort(astype(marks, DType::float32), {.descending = true});
}

/// Counts the marked elements of each row, as (batch, 1).
inline Array count_of(const Array& marks) { return sum(marks, {.axes = {1}, .keepdims = true}); }

}  // namespace sluice::detail::mxnet
