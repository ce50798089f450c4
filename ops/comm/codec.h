// Implements elementwise gradient compression, shared by the CPU, GPUs and parameter servers.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ops/kernel/half.h"

namespace sluice::detail {

/// Flat buffers are laid out and cut in multiples of this many floats, which is a GPU's alignment.
inline constexpr std::int64_t kFlatUnit = 64;
/// This many floats fill whole int64s in every codec, so encoded data can be split at these boundaries.
inline constexpr std::int64_t kCodeUnit = 4 * kFlatUnit;

/// Selects a contiguous range of a flat buffer's elements.
struct Range {
  std::int64_t begin = 0;
  std::int64_t count = 0;
  friend bool operator==(const Range&, const Range&) = default;
};

struct Codec {
  enum class Kind : std::uint8_t { none, one_bit, two_bit, float16, bfloat16 };

  Kind kind = Kind::none;
  /// One- and two-bit quantization switches codes at `threshold`, and decodes to multiples of `step`.
  float threshold = 0;
  float step = 0;
  /// Selects block-wise quantization: each block of `kFlatUnit` values has its own step, which is sent as
  /// bfloat16 before the block's codes; see `EncodeBlock`.
  bool is_scaled = false;

  [[nodiscard]] SLUICE_HOST_DEVICE unsigned bits() const {
    if (kind == Kind::none) return 32;
    if (kind == Kind::one_bit) return 1;
    return kind == Kind::two_bit ? 2 : 16;
  }
  /// Returns the number of 16-bit units that a scaled block takes.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t block_units() const { return 1 + (kFlatUnit * bits() / 16); }
  /// Returns the number of 32-bit words that encode `count` values. The number is always even.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t words(std::int64_t count) const {
    return is_scaled ? ((count / kFlatUnit * block_units()) + 3) / 4 * 2 : count * bits() / 32;
  }
  [[nodiscard]] SLUICE_HOST_DEVICE Codec with_step(float size) const {
    return {.kind = kind, .threshold = kind == Kind::two_bit ? size / 2 : 0, .step = size};
  }
  /// Returns whether a sum of encoded values can be sent in the same encoding.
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

/// Fills one word with codes, the first in its lowest bits. The quantization error is kept in the residual,
/// if there is one, and added to the next value (error feedback). A NaN or an overflow is not kept.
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

/// Quantizes one block with its own step, using error feedback. The residual is required.
///
/// A value that waits in the residual acts as extra momentum, and makes training diverge. So the step adapts
/// to the block: it is the largest magnitude with two bits, and the root mean square with one. A sign conveys
/// only part of a value, so one-bit codes also overshoot by half of the new value, which the residual takes
/// back. A block with a non-finite value decodes to all non-finite values, and keeps its old residual.
struct EncodeBlock {
  Codec codec;
  const float* values;
  const float* residual;
  float* new_residual;
  std::uint16_t* units;
  std::int64_t blocks;

  static EncodeBlock of(const EncodeWord& job, std::int64_t count) {
    return {.codec = job.codec,
            .values = job.values,
            .residual = job.residual,
            .new_residual = job.new_residual,
            .units = reinterpret_cast<std::uint16_t*>(job.words),
            .blocks = count / kFlatUnit};
  }

  SLUICE_HOST_DEVICE void operator()(std::int64_t block) const {
    const std::uint32_t step = to_bfloat16(step_of(block * kFlatUnit));
    const Codec fixed = codec.with_step(from_bfloat16(step));
    const unsigned bits = codec.bits();
    std::int64_t unit = block * codec.block_units();
    units[unit++] = static_cast<std::uint16_t>(step);
    for (std::int64_t at = block * kFlatUnit; at < (block + 1) * kFlatUnit;) {
      std::uint32_t codes = 0;
      for (unsigned shift = 0; shift < 16; shift += bits, ++at) {
        const std::uint32_t code = fixed.encode(aim(at));
        const float left = (values[at] + residual[at]) - fixed.decode(code);
        const float kept = fabsf(left) < 0x1p-100F ? 0.0F : left;  // subnormal numbers are slow
        new_residual[at] = std::isfinite(left) ? kept : residual[at];
        codes |= code << shift;
      }
      units[unit++] = static_cast<std::uint16_t>(codes);
    }
    while (block + 1 == blocks && unit % 4 != 0) units[unit++] = 0;
  }

  [[nodiscard]] SLUICE_HOST_DEVICE float aim(std::int64_t at) const {
    return ((codec.kind == Codec::Kind::one_bit ? 1.5F : 1.0F) * values[at]) + residual[at];
  }

  [[nodiscard]] SLUICE_HOST_DEVICE float step_of(std::int64_t first) const {
    std::uint32_t most = 0;  // magnitudes sort like their bit patterns, with NaN last
    for (std::int64_t at = first; at < first + kFlatUnit; ++at) {
      const std::uint32_t magnitude = bits_of(fabsf(aim(at)));
      most = magnitude > most ? magnitude : most;
    }
    const float largest = float_of(most);
    if (codec.kind == Codec::Kind::two_bit || largest == 0) return largest;
    float squares = 0;
    for (std::int64_t at = first; at < first + kFlatUnit; ++at) {
      const float ratio = aim(at) / largest;
      squares += ratio * ratio;
    }
    return largest * sqrtf(squares / kFlatUnit);
  }
};

/// Decodes one value from each of several senders, and stores their sum, taken in sender order.
struct DecodeValue {
  Codec codec;
  /// Holds `words_each` words from each sender, one sender after the other.
  const std::uint32_t* words;
  std::int64_t words_each;
  int senders;
  float* values;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    float total = 0;
    for (int sender = 0; sender < senders; ++sender)
      total += sent(words + (sender * words_each), static_cast<std::uint64_t>(index));
    values[index] = total;
  }

  [[nodiscard]] SLUICE_HOST_DEVICE float sent(const std::uint32_t* own, std::uint64_t index) const {
    const auto field = [own](std::uint64_t bit, unsigned bits) {
      return (own[bit / 32] >> (bit % 32)) & (~0U >> (32 - bits));
    };
    const unsigned bits = codec.bits();
    if (!codec.is_scaled) return codec.decode(field(index * bits, bits));
    const std::uint64_t block = index / kFlatUnit * codec.block_units() * 16;
    return codec.with_step(from_bfloat16(field(block, 16)))
        .decode(field(block + 16 + (index % kFlatUnit * bits), bits));
  }
};

/// These functions run the functors above over `count` values on the host.
void encode_all(const Codec& codec, const float* values, const float* residual, float* new_residual,
                std::uint32_t* words, std::int64_t count);
void decode_all(const Codec& codec, const std::uint32_t* words, int senders, float* values,
                std::int64_t count);

}  // namespace sluice::detail
