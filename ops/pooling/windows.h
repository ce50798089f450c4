// This file describes the geometry of pooling windows for the CPU and CUDA kernels.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

struct IndexRange {
  std::int64_t begin;
  std::int64_t end;
};

/// Describes the windows along one axis. Each window contains at least one element that is not padding.
struct PoolAxis {
  std::int64_t input;
  std::int64_t output;
  std::int64_t window;
  std::int64_t stride;
  std::int64_t padding;

  /// Adaptive windows cover the input as evenly as they can. They have no `window`, `stride` or `padding`.
  [[nodiscard]] SLUICE_HOST_DEVICE bool is_adaptive() const { return window == 0; }

  /// Returns the input elements in window `index`, excluding padding.
  [[nodiscard]] SLUICE_HOST_DEVICE IndexRange elements_of(std::int64_t index) const {
    if (is_adaptive()) return {index * input / output, (((index + 1) * input) + output - 1) / output};
    const std::int64_t start = (index * stride) - padding;
    return {start < 0 ? 0 : start, start + window > input ? input : start + window};
  }

  /// Returns the windows that contain `element`.
  [[nodiscard]] SLUICE_HOST_DEVICE IndexRange windows_over(std::int64_t element) const {
    if (is_adaptive()) return {element * output / input, (((element + 1) * output) + input - 1) / input};
    const std::int64_t padded = element + padding;
    const std::int64_t last = padded / stride;
    return {padded < window ? 0 : ((padded - window) / stride) + 1, last < output ? last + 1 : output};
  }

  /// Returns the windows that contain any of `elements`.
  [[nodiscard]] SLUICE_HOST_DEVICE IndexRange windows_over(IndexRange elements) const {
    return {windows_over(elements.begin).begin, windows_over(elements.end - 1).end};
  }
};

struct PoolWindows {
  PoolAxis rows;
  PoolAxis columns;
};

}  // namespace sluice::detail
