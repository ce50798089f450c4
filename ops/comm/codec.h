// Gradient compression, element by element, for the CPU, GPUs and servers alike.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ops/core/half.h"

namespace sluice::detail {

/// Flat buffers are laid out and cut in multiples of this many floats. That is a GPU's alignment,
/// and a whole number of int64s in every code.
inline constexpr std::int64_t kFlatUnit = 64;

/// Some elements of a flat buffer.
struct Range {
  std::int64_t begin = 0;
  std::int64_t count = 0;
  friend bool operator==(const Range&, const Range&) = default;
};

struct Codec {
  enum class Kind : std::uint8_t { none, one_bit, two_bit, float16, bfloat16 };

  Kind kind = Kind::none;
  /// Where the one- and two-bit codes change, and the size of what they stand for.
  float threshold = 0;
  float step = 0;

  [[nodiscard]] SLUICE_HOST_DEVICE unsigned bits() const {
    if (kind == Kind::none) return 32;
    if (kind == Kind::one_bit) return 1;
    return kind == Kind::two_bit ? 2 : 16;
  }
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t words(std::int64_t count) const {
    return count * bits() / 32;
  }
  /// Whether a sum of codes can be sent in the same code.
  [[nodiscard]] bool is_summable() const { return bits() >= 16; }

  [[nodiscard]] SLUICE_HOST_DEVICE std::uint32_t encode(float value) const {
    switch (kind) {
      case Kind::one_bit:
        return value > threshold ? 1 : 0;
      case Kind::two_bit:
        return (value >= threshold ? 1U : 0U) | (value <= -threshold ? 2U : 0U);
      case Kind::float16:
        return to_float16(value);
      case Kind::bfloat16:
        return to_bfloat16(value);
      default:
        return bits_of(value);
    }
  }

  [[nodiscard]] SLUICE_HOST_DEVICE float decode(std::uint32_t code) const {
    switch (kind) {
      case Kind::one_bit:
        return code != 0 ? step : -step;
      case Kind::two_bit:
        return step * (static_cast<float>(code & 1U) - static_cast<float>(code >> 1U));
      case Kind::float16:
        return from_float16(code);
      case Kind::bfloat16:
        return from_bfloat16(code);
      default:
        return float_of(code);
    }
  }
};

/// Fills one word with codes, the first in its lowest bits. What a code leaves out is kept in the
/// residual, if there is one, and added to the next value. A NaN or an overflow is not kept.
struct EncodeWord {
  Codec codec;
  const float* values;
  const float* residual;
  float* new_residual;
  std::uint32_t* words;

  SLUICE_HOST_DEVICE void operator()(std::int64_t word) const {
    const unsigned bits = codec.bits();
    std::uint32_t codes = 0;
    std::int64_t at = word * (32 / bits);
    for (unsigned shift = 0; shift < 32; shift += bits, ++at) {
      const float owed = residual != nullptr ? residual[at] : 0;
      const std::uint32_t code = codec.encode(values[at] + owed);
      const float left = (values[at] + owed) - codec.decode(code);
      if (residual != nullptr) new_residual[at] = std::isfinite(left) ? left : owed;
      codes |= code << shift;
    }
    words[word] = codes;
  }
};

/// Sets one value to the sum, in order, of what several senders' codes stand for.
struct DecodeValue {
  Codec codec;
  /// Each sender's `words_each`, one after the other.
  const std::uint32_t* words;
  std::int64_t words_each;
  int senders;
  float* values;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    const auto bit = static_cast<std::uint64_t>(index) * codec.bits();
    const std::uint32_t mask = ~0U >> (32 - codec.bits());
    const std::uint32_t* word = words + (bit / 32);
    float total = 0;
    for (int sender = 0; sender < senders; ++sender) {
      total += codec.decode((word[sender * words_each] >> (bit % 32)) & mask);
    }
    values[index] = total;
  }
};

/// These run the two above over `count` values on the host.
void encode_all(const Codec& codec, const float* values, const float* residual, float* new_residual,
                std::uint32_t* words, std::int64_t count);
void decode_all(const Codec& codec, const std::uint32_t* words, int senders, float* values,
                std::int64_t count);

}  // namespace sluice::detail
