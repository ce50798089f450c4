// Parses numbers as people and spreadsheets write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sluice::detail::csv {

struct Number {
  double value = 0;
  /// Holds the exact value if the cell is an integer that fits in int64. `value` may have rounded it.
  std::optional<std::int64_t> whole{};
};

/// Returns nullopt if the cell is not a number with this decimal mark. The other mark, a space or an
/// apostrophe may separate groups of three digits.
std::optional<Number> parse_number(std::string_view cell, char decimal_mark);

/// Returns whether the cell is a number with either decimal mark.
bool is_number(std::string_view cell);
bool is_missing(std::string_view cell);

/// Returns the only decimal mark that makes the cell a number: ',' for 1,5 and 1.234.567, but none for 1,234.
std::optional<char> inferred_decimal_mark(std::string_view cell);

}  // namespace sluice::detail::csv
