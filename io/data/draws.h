// Generates the loader's random numbers. Each is a pure function of the seed, the epoch, its purpose and an
// index, so neither the threads nor the order of the work can change it.
#pragma once

#include <cstdint>

#include "ops/random/philox.h"

namespace sluice::detail {

struct Draws {
  enum class Purpose : std::uint8_t {
    order = 1,
    geometry,
    color,
    substitute,
    warp,
    crop_size,
    jitter,
    lighting,
    dataset
  };

  std::uint64_t seed = 0;
  std::int64_t epoch = 0;

  /// The purpose takes the counter's top byte, which the operators' draws never reach.
  [[nodiscard]] RandomBits bits(Purpose purpose, std::uint64_t index) const {
    return philox(seed, index,
                  (static_cast<std::uint64_t>(purpose) << 56U) | static_cast<std::uint64_t>(epoch));
  }

  [[nodiscard]] std::uint64_t number(Purpose purpose, std::uint64_t index) const {
    const RandomBits random = bits(purpose, index);
    return (std::uint64_t{random.word[0]} << 32U) | random.word[1];
  }

  /// Returns a uniform integer from 0 to `count` - 1.
  [[nodiscard]] std::uint64_t below(std::uint64_t count, Purpose purpose, std::uint64_t index) const {
    return number(purpose, index) % count;
  }

  /// Returns an independent random stream for each image field of a sample.
  [[nodiscard]] Draws of_field(std::size_t field) const {
    return {.seed = seed + (field * 0x9E3779B97F4A7C15U), .epoch = epoch};
  }
};

}  // namespace sluice::detail
