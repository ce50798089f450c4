#pragma once

#include <cstdint>

namespace sluice::detail {

/// Up to this length, counting each key's predecessors with vectors is faster than sorting.
inline constexpr std::int64_t kMostRanked = 128;

/// Writes the indices of a stable sort of at most `kMostRanked` keys. `keys` has room for that many.
void order_by_counting(std::uint32_t* keys, std::int64_t count, std::uint8_t* order);
void order_by_counting(std::uint64_t* keys, std::int64_t count, std::uint8_t* order);

}  // namespace sluice::detail
