// Operators share these helpers for checking their operands.
#pragma once

#include <fmt/format.h>
#include <sluice/array.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ops/core/tensor_type.h"

namespace sluice::detail {

// The next helpers parse words and numbers in text that a person or another program wrote.

inline char lower_letter(char letter) {
  return static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
}

inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), lower_letter);
  return text;
}

/// Returns whether `text` equals `word`, ignoring case. `word` must be in lower case.
inline bool is_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(text, word, {}, [](char letter) { return lower_letter(letter); });
}

/// Parses a number. The result is empty unless all of `text` is a number that fits the type.
template <typename Number>
std::optional<Number> number_from(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace sluice::detail

template <>
struct fmt::formatter<sluice::Shape> : formatter<string_view> {
  auto format(const sluice::Shape& shape, format_context& context) const {
    return formatter<string_view>::format(sluice::to_string(shape), context);
  }
};

namespace sluice::detail {

[[noreturn]] void throw_formatted(fmt::string_view message, fmt::format_args arguments);

/// Throws `Error` with the formatted message unless `holds`.
template <typename... Arguments>
void require(bool holds, fmt::format_string<const Arguments&...> message, const Arguments&... arguments) {
  if (!holds) throw_formatted(message.get(), fmt::make_format_args(arguments...));
}

void require_float32(std::span<const TensorType> operands);
/// Throws unless the operands are floats, of any width. Returns the type that they promote to.
DType require_floats(std::span<const TensorType> operands);
DType require_floats(std::initializer_list<Array> operands);
void require_integers(const Array& operand, std::string_view role);

/// Returns the shape that NumPy's broadcasting rules give to two operands.
Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// Checks an axis of `shape`, which may be negative, and returns it counted from 0.
int checked_axis(const Shape& shape, int axis);

/// Returns axes [begin, end) of a shape.
Shape axes_of(const Shape& shape, int begin, int end);
Shape joined(Shape first, const Shape& second);
/// Returns the shape in which `size` values broadcast along `axis` (from 0) of an array of this rank.
Shape along_axis(std::int64_t size, int axis, int rank);

}  // namespace sluice::detail
