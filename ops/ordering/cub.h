// Wraps CUB's sort and scan in functions that use no CUDA types. Each takes fewer than 2^31 elements.
#pragma once

#include <sluice/device.h>

#include <cstddef>
#include <cstdint>

#include "ops/cuda/grid.h"
#include "ops/kernel/elements.h"

namespace sluice::detail::cuda {

/// Points to sort keys and to the values that move with them.
struct SortPairs {
  std::uint64_t* keys;
  std::uint32_t* values;
};

struct RadixSort {
  int count;
  /// The sort compares only this many of the keys' lowest bits.
  int bits;

  [[nodiscard]] std::size_t workspace(Device device) const;
  /// Runs a stable sort. It overwrites both `pairs` and `spare`, and returns the one that holds the result.
  SortPairs run(Stream& stream, SortPairs pairs, SortPairs spare, void* workspace, std::size_t bytes) const;
};

/// Computes cumulative sums along the middle axis of a float32, float64 or int64 array (outer, length,
/// inner). Floats are summed in double precision, in an order that can differ from run to run.
struct LineScan {
  std::uint32_t count;
  std::uint32_t length;
  std::uint32_t inner;
  bool backwards;
  DType dtype;

  /// The scan visits one line after another. These functions return the line and the element at a given step.
  [[nodiscard]] SLUICE_HOST_DEVICE std::uint32_t line_at(std::uint32_t step) const { return step / length; }
  [[nodiscard]] SLUICE_HOST_DEVICE std::uint32_t element_at(std::uint32_t step) const {
    const std::uint32_t line = line_at(step);
    const std::uint32_t along = backwards ? length - 1 - (step % length) : step % length;
    return (((line / inner * length) + along) * inner) + (line % inner);
  }

  [[nodiscard]] std::size_t workspace(Device device) const;
  void run(Stream& stream, const void* x, void* result, void* workspace, std::size_t bytes) const;
};

}  // namespace sluice::detail::cuda
