// Walks over UTF-8 text. Only `first_invalid_byte` takes text that may be invalid.
#pragma once

#include <utf8proc.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace sluice::detail::text {

using Code = std::int32_t;

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

/// Returns the character at `at`, and moves past it. Returns -1, and stays, if the bytes there make none.
inline Code next_code(std::string_view text, std::size_t& at) {
  if (static_cast<unsigned char>(text[at]) < 0x80) return text[at++];
  Code code = -1;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(&text[at]), text.size() - at, &code);
  if (size > 0) at += size;
  return code;
}

/// Returns where the character that ends at `at` starts.
inline std::size_t previous_start(std::string_view text, std::size_t at) {
  while (is_continuation(text[--at])) {
  }
  return at;
}

inline Code code_at(std::string_view text, std::size_t at) { return next_code(text, at); }

inline void append(std::string& text, Code code) {
  std::array<std::uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

/// Returns the text's size if all of it is valid.
inline std::size_t first_invalid_byte(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size() && next_code(text, at) >= 0) {
  }
  return at;
}

inline bool is_in(Code code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

inline bool is_space(Code code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         is_in(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

/// Returns where the white space that starts at `at` ends.
inline std::size_t end_of_spaces(std::string_view text, std::size_t at) {
  for (std::size_t next = at; next < text.size() && is_space(next_code(text, next));) at = next;
  return at;
}

/// Returns where the white space that ends the text starts.
inline std::size_t start_of_last_spaces(std::string_view text) {
  std::size_t at = text.size();
  while (at > 0 && is_space(code_at(text, previous_start(text, at)))) at = previous_start(text, at);
  return at;
}

/// Byte-level BPE spells each byte as one of these characters: itself if it is visible in Latin-1, or else
/// the next unused one from U+0100.
inline constexpr std::array<Code, 256> kByteLetters = [] {
  std::array<Code, 256> letters{};
  for (Code byte = 0, unused = 0x100; byte < 256; ++byte)
    letters[byte] = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : unused++;
  return letters;
}();

}  // namespace sluice::detail::text
