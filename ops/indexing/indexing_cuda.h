// Defines the GPU programs of a scatter that first sorts its indices. The sort is stable, so each element of
// the table meets its values in their original order, and the result has the bits of `ScatterLine`'s.
#pragma once

#include <cstdint>

#include "ops/indexing/kernels.h"
#include "ops/ordering/cub.h"

namespace sluice::detail::cuda {

/// Marks the number of an index that is out of range. A sort takes fewer than 2^31, so this bit is free.
inline constexpr std::uint32_t kBadIndex = 1U << 31U;

/// Pairs the number of each index with a key, which is the row that it names. If each element has its own
/// index, the key is the element's offset in the table. An index out of range goes to row 0.
struct KeyByDestination {
  Picks picks;
  SortPairs pairs;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const GatherShape& sizes = picks.picking;
    const std::int64_t inner = sizes.per_element ? sizes.inner : 1;
    const std::int64_t row = item / inner;
    const std::int64_t column = item % inner;
    const std::int64_t place = picks.place(row, row, column);
    pairs.keys[item] = (((row / sizes.count * sizes.size) + (place < 0 ? 0 : place)) * inner) + column;
    pairs.values[item] = static_cast<std::uint32_t>(item) | (place < 0 ? kBadIndex : 0);
  }
};

/// The first entry of each run of equal keys applies the whole run, to one column.
struct ScatterRun {
  /// The keys are rows of this table.
  GatherShape sizes;
  ScatterPass pass;
  SortPairs sorted;
  const void* values;
  Elements table;

  SLUICE_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t first = row % sizes.count;
    if (first > 0 && sorted.keys[first - 1] == sorted.keys[first]) return;
    with_scatter_type(table.dtype, pass,
                      [&](auto zero) { scatter<decltype(zero)>(row / sizes.count, first, column); });
  }

 private:
  template <typename T>
  SLUICE_HOST_DEVICE void scatter(std::int64_t outer, std::int64_t first, std::int64_t column) const {
    const std::uint64_t key = sorted.keys[first];
    const T* line = static_cast<const T*>(values) + (outer * sizes.count * sizes.inner) + column;
    T& element =
        table.as<T>()[(((outer * sizes.size) + static_cast<std::int64_t>(key)) * sizes.inner) + column];
    T held = element;
    for (std::int64_t entry = first; entry < sizes.count && sorted.keys[entry] == key; ++entry) {
      const std::uint32_t nth = sorted.values[entry];
      if (nth < kBadIndex) {
        held = after_pass(pass, held, line[nth * sizes.inner]);
      } else if constexpr (std::is_floating_point_v<T>) {  // as in `Take`, a bad index must reach the loss
        if (!sizes.is_checked) held = static_cast<T>(NAN);
      }
    }
    element = held;
  }
};

}  // namespace sluice::detail::cuda
