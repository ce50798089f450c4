// Defines the GPU programs that run before and after CUB's radix sort. All rows are sorted together, with the
// row index in the key's high bits, so a few long rows fill the GPU as well as many short ones do.
#pragma once

#include <cstdint>
#include <cstring>

#include "ops/kernel/math.h"
#include "ops/ordering/cub.h"

namespace sluice::detail::cuda {

/// Maps a value to an unsigned key that sorts as `precedes` does: the two zeros tie, and NaN comes last.
template <typename Bits, typename T>
SLUICE_HOST_DEVICE Bits ordered_bits(T value) {
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  if (is_nan(value)) return ~Bits{0};
  if (value == 0) return kSign;
  Bits bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return std::is_integral_v<T> || (bits & kSign) == 0 ? bits ^ kSign : ~bits;
}

/// Pairs each element's key with its index in the whole array. A 64-bit value leaves no room for the row.
struct MakeSortKeys {
  std::uint32_t length;
  bool descending;
  Elements x;
  SortPairs pairs;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const auto element = static_cast<std::uint32_t>(item);
    pairs.values[element] = element;
    if (x.dtype == DType::float32) {
      const auto bits = ordered_bits<std::uint32_t>(x.as<float>()[element]);
      pairs.keys[element] = (std::uint64_t{element / length} << 32U) | (descending ? ~bits : bits);
      return;
    }
    const std::uint64_t bits = x.dtype == DType::float64
                                   ? ordered_bits<std::uint64_t>(x.as<double>()[element])
                                   : ordered_bits<std::uint64_t>(x.as<std::int64_t>()[element]);
    pairs.keys[element] = descending ? ~bits : bits;
  }
};

/// Makes the row the key, for a second stable sort that brings each row's elements back together.
struct KeyByRow {
  std::uint32_t length;
  SortPairs pairs;

  SLUICE_HOST_DEVICE void operator()(std::int64_t place) const {
    pairs.keys[place] = pairs.values[place] / length;
  }
};

/// Writes the first `kept` indices of each row.
struct TakeSortedIndices {
  std::int64_t length;
  std::int64_t kept;
  const std::uint32_t* sorted;
  std::int64_t* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t row, std::int64_t place) const {
    result[(row * kept) + place] = sorted[(row * length) + place] - (row * length);
  }
};

}  // namespace sluice::detail::cuda
