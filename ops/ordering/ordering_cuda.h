// Defines the GPU programs that run before and after CUB's radix sort. All rows are sorted together, with the
// row index in the key's high bits, so a few long rows fill the GPU as well as many short ones do.
#pragma once

#include <cstdint>
#include <cstring>

#include "ops/kernel/kernel.h"
#include "ops/kernel/math.h"
#include "ops/ordering/cub.h"

namespace sluice::detail::cuda {

/// Returns whether CUB's sort is enabled, and passes its trial on this GPU.
bool can_use_radix_sort(Device device);

/// Locates what a `RadixSort` needs in a kernel's workspace: two sets of pairs, and CUB's own memory.
class SortScratch {
 public:
  SortScratch() = default;
  SortScratch(std::size_t& workspace, int count, std::size_t cub_bytes);

  /// Returns the pairs that the kernel should fill.
  [[nodiscard]] SortPairs pairs(const KernelCall& call) const { return first_.in(call.workspace); }
  /// Sorts either set of pairs, and returns the one that holds the result.
  [[nodiscard]] SortPairs sort(const KernelCall& call, const RadixSort& how, SortPairs given) const;

 private:
  struct Buffers {
    Scratch keys;
    Scratch values;

    [[nodiscard]] SortPairs in(void* workspace) const {
      return {keys.in<std::uint64_t>(workspace), values.in<std::uint32_t>(workspace)};
    }
  };

  Buffers first_;
  Buffers second_;
  Scratch cub_;
  std::size_t cub_bytes_ = 0;
};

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
