// Defines RecordIO's byte layout. A record is split into parts wherever its data holds the magic number at a
// multiple of 4 bytes. That number is left out, so that it only ever marks the start of a part.
#pragma once

#include <bit>
#include <cstdint>

namespace sluice::detail {

static_assert(std::endian::native == std::endian::little, "RecordIO is little-endian");

inline constexpr std::uint32_t kRecordMagic = 0xCED7230A;
inline constexpr std::uint32_t kMaxRecordBytes = (1U << 29U) - 1;

enum class PartKind : std::uint8_t { whole, first, middle, last };

/// The header is followed by `length` bytes of data, and by zeros up to a multiple of 4.
struct PartHeader {
  std::uint32_t magic = kRecordMagic;
  std::uint32_t kind_and_length = 0;

  static PartHeader make(PartKind kind, std::uint32_t length) {
    return {.kind_and_length = (static_cast<std::uint32_t>(kind) << 29U) | length};
  }
  [[nodiscard]] PartKind kind() const { return static_cast<PartKind>(kind_and_length >> 29U); }
  [[nodiscard]] std::uint32_t length() const { return kind_and_length & kMaxRecordBytes; }
  [[nodiscard]] std::uint32_t padding() const { return -length() % 4; }
};

}  // namespace sluice::detail
