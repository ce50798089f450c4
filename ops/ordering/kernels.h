// Holds the sort and scan code that the CPU and GPU kernels share.
#pragma once

#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/math.h"
#include "ops/ordering/ordering.h"

namespace sluice::detail {

/// Computes the cumulative sum of one whole line along the middle axis of x (outer, length, inner).
struct ScanLine {
  std::int64_t length;
  std::int64_t inner;
  bool backwards;
  const void* x;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t line) const {
    if (result.dtype == DType::float32) return scan<float, double>(line);
    result.dtype == DType::float64 ? scan<double, double>(line) : scan<std::uint64_t, std::uint64_t>(line);
  }

 private:
  template <typename T, typename Total>
  SLUICE_HOST_DEVICE void scan(std::int64_t line) const {
    const std::int64_t first = (line / inner * length * inner) + (line % inner);
    Total total = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t at = first + ((backwards ? length - 1 - i : i) * inner);
      total += static_cast<const T*>(x)[at];
      result.as<T>()[at] = static_cast<T>(total);
    }
  }
};

/// Returns the stride of `axis` in a row-major array, in elements.
inline std::int64_t size_inside(const Shape& shape, int axis) {
  std::int64_t inner = 1;
  for (int other = axis + 1; other < shape.rank(); ++other) inner *= shape[other];
  return inner;
}

/// Returns whether element i sorts before element j. Ties are broken by index, so any sort by it is stable.
template <typename T>
SLUICE_HOST_DEVICE bool precedes(const T* keys, bool descending, std::int64_t i, std::int64_t j) {
  const T low = keys[descending ? j : i];
  const T high = keys[descending ? i : j];
  if (low == high || (is_nan(low) && is_nan(high))) return i < j;
  return low < high || is_nan(high);
}

/// Runs one pass of a merge sort. Each index finds its own place by a binary search of the neighbouring run.
struct MergeRuns {
  std::int64_t length;
  std::int64_t run;
  /// Only this many indices of each row are written.
  std::int64_t kept;
  bool descending;
  Elements keys;
  /// This pointer is null in the first pass, when the indices are still in their original order.
  const std::int64_t* from;
  std::int64_t* to;

  SLUICE_HOST_DEVICE void operator()(std::int64_t row, std::int64_t place) const {
    if (keys.dtype == DType::float32) return merge<float>(row, place);
    keys.dtype == DType::float64 ? merge<double>(row, place) : merge<std::int64_t>(row, place);
  }

 private:
  template <typename T>
  SLUICE_HOST_DEVICE void merge(std::int64_t row, std::int64_t place) const {
    const auto index_at = [&](std::int64_t at) { return from == nullptr ? at : from[(row * length) + at]; };
    const std::int64_t own = index_at(place);
    const std::int64_t pair = place / (2 * run) * 2 * run;
    const std::int64_t other = place - pair < run ? pair + run : pair;
    std::int64_t low = other;
    for (std::int64_t high = other + run < length ? other + run : length; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (precedes(keys.as<T>() + (row * length), descending, index_at(middle), own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const std::int64_t merged = pair + (place % run) + (low - other);
    if (merged < kept) to[(row * kept) + merged] = own;
  }
};

}  // namespace sluice::detail
