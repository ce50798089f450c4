// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) gives random bits as a pure function of a counter.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

inline constexpr double kFullTurn = 6.283185307179586;

struct RandomBits {
  std::uint32_t word[4];  // NOLINT(modernize-avoid-c-arrays): also compiled for the GPU
};

SLUICE_HOST_DEVICE RandomBits philox(std::uint64_t key, std::uint64_t counter_low,
                                     std::uint64_t counter_high) {
  auto c0 = static_cast<std::uint32_t>(counter_low);
  auto c1 = static_cast<std::uint32_t>(counter_low >> 32U);
  auto c2 = static_cast<std::uint32_t>(counter_high);
  auto c3 = static_cast<std::uint32_t>(counter_high >> 32U);
  auto k0 = static_cast<std::uint32_t>(key);
  auto k1 = static_cast<std::uint32_t>(key >> 32U);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53U} * c0;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57U} * c2;
    c0 = static_cast<std::uint32_t>(second >> 32U) ^ c1 ^ k0;
    c1 = static_cast<std::uint32_t>(second);
    c2 = static_cast<std::uint32_t>(first >> 32U) ^ c3 ^ k1;
    c3 = static_cast<std::uint32_t>(first);
    k0 += 0x9E3779B9U;
    k1 += 0xBB67AE85U;
  }
  return {{c0, c1, c2, c3}};
}

/// Returns a uniform float in [0, 1), from the top 24 bits.
SLUICE_HOST_DEVICE float unit_float(std::uint32_t bits) { return static_cast<float>(bits >> 8U) * 0x1p-24F; }

/// Returns a uniform double in [0, 1), from 53 bits, the first 32 of which are `high`.
SLUICE_HOST_DEVICE double unit_double(std::uint32_t high, std::uint32_t low) {
  return static_cast<double>((std::uint64_t{high} << 21U) | (low >> 11U)) * 0x1p-53;
}

/// Writes elements 4·block to 4·block + 3 of a draw of `size` elements, as far as they exist. Doubles refine
/// the floats of the same draw, with bits from counters that no block has.
template <typename T>
SLUICE_HOST_DEVICE void random_block(bool normal, std::uint64_t seed, std::uint64_t draw, std::int64_t block,
                                     std::int64_t size, T* out) {
  constexpr bool kIsDouble = std::is_same_v<T, double>;
  const auto counter = static_cast<std::uint64_t>(block);
  const RandomBits bits = philox(seed, counter, draw);
  const RandomBits low = kIsDouble ? philox(seed, ~counter, draw) : bits;
  const auto unit = [&](int word) {
    return static_cast<T>(kIsDouble ? unit_double(bits.word[word], low.word[word])
                                    : unit_float(bits.word[word]));
  };
  for (int pair = 0; pair < 4; pair += 2) {
    T first = unit(pair);
    T second = unit(pair + 1);
    if (normal) {  // the Box-Muller transform
      const T radius = std::sqrt(-2 * std::log(1 - first));
      const T angle = static_cast<T>(kFullTurn) * second;
      first = radius * std::cos(angle);
      second = radius * std::sin(angle);
    }
    const std::int64_t index = (4 * block) + pair;
    if (index < size) out[index] = first;
    if (index + 1 < size) out[index + 1] = second;
  }
}

}  // namespace sluice::detail
