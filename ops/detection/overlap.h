// Measures how much two boxes overlap, on either device.
#pragma once

#include "ops/kernel/host_device.h"

namespace sluice::detail {

/// Returns the area that two boxes share. Each is its low corner, followed by its high one.
template <typename T>
SLUICE_HOST_DEVICE T shared_area(const T* a, const T* b) {
  T area = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const T low = a[axis] > b[axis] ? a[axis] : b[axis];
    const T high = a[axis + 2] < b[axis + 2] ? a[axis + 2] : b[axis + 2];
    area *= high > low ? high - low : 0;
  }
  return area;
}

/// Returns the intersection over union (IoU), which is 0 for boxes that share no area or hold a NaN.
template <typename T>
SLUICE_HOST_DEVICE T box_iou(const T* a, const T* b) {
  const T shared = shared_area(a, b);
  const T first = shared_area(a, a);
  const T second = shared_area(b, b);
  return shared > 0 && first > 0 && second > 0 ? shared / (first + second - shared) : 0;
}

}  // namespace sluice::detail
