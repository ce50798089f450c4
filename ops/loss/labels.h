// Reads class labels for the CPU and CUDA kernels.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

/// Returns a row's label from an array of int64 or float32 labels.
SLUICE_HOST_DEVICE double label_at(const void* labels, bool integers, std::int64_t row) {
  return integers ? static_cast<double>(static_cast<const std::int64_t*>(labels)[row])
                  : static_cast<double>(static_cast<const float*>(labels)[row]);
}

/// Returns the class index that a label denotes, or -1 if the label is not a valid class.
SLUICE_HOST_DEVICE std::int64_t class_of(double label, std::int64_t classes) {
  if (!(label >= 0) || label >= static_cast<double>(classes)) return -1;
  const auto whole = static_cast<std::int64_t>(label);
  return static_cast<double>(whole) == label ? whole : -1;
}

SLUICE_HOST_DEVICE float row_in_top_k(const float* scores, std::int64_t classes, double label, int k) {
  const std::int64_t target = class_of(label, classes);
  if (target < 0) return 0.0F;
  const float own = scores[target];
  std::int64_t ahead = 0;
  for (std::int64_t c = 0; c < target; ++c) ahead += scores[c] >= own ? 1 : 0;
  for (std::int64_t c = target + 1; c < classes; ++c) ahead += scores[c] > own ? 1 : 0;
  return own == own && ahead < k ? 1.0F : 0.0F;  // NOLINT(misc-redundant-expression): false for NaN
}

}  // namespace sluice::detail
