#include "io/csv/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <string>

#include "ops/core/checks.h"

namespace sluice::detail::csv {
namespace {

bool take(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(),
                                std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }));
  text.remove_prefix(digits.size());
  return digits;
}

/// Parses a number in C syntax, with no thousands separators.
std::optional<Number> parse_plain(std::string_view text) {
  const char* start = std::to_address(text.begin());
  const char* end = start + text.size();
  std::int64_t whole = 0;
  if (const auto read = std::from_chars(start, end, whole); read.ptr == end && read.ec == std::errc()) {
    return Number{.value = whole == 0 && text.starts_with('-') ? -0.0 : static_cast<double>(whole),
                  .whole = whole};
  }
  double value = 0;
  const auto read = std::from_chars(start, end, value);
  return read.ptr == end && read.ec == std::errc() ? std::optional(Number{.value = value}) : std::nullopt;
}

}  // namespace

std::optional<Number> parse_number(std::string_view cell, char decimal_mark) {
  if (decimal_mark == '.') {
    if (const std::optional<Number> number = parse_plain(cell)) return number;
  }
  if (is_word(cell, "true")) return Number{.value = 1, .whole = 1};
  if (is_word(cell, "false")) return Number{.value = 0, .whole = 0};
  std::string plain = take(cell, "-") || take(cell, "\u2212") ? "-" : "";
  if (plain.empty()) take(cell, "+");
  if (cell.starts_with('-')) return std::nullopt;
  const std::string_view first = take_digits(cell);
  plain += first;
  const std::array<std::string_view, 6> separators = {
      decimal_mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"};
  const auto* separator = std::ranges::find_if(separators, [&](auto text) { return cell.starts_with(text); });
  while (separator != separators.end() && take(cell, *separator)) {
    const std::string_view group = take_digits(cell);
    if (first.empty() || first.size() > 3 || first.starts_with('0') || group.size() != 3) return std::nullopt;
    plain += group;
  }
  if (cell.starts_with(decimal_mark)) {
    plain += '.';
    cell.remove_prefix(1);
  } else if (cell.starts_with('.')) {
    return std::nullopt;
  }
  return parse_plain(plain.append(cell));
}

bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kWords = {"", "na", "n/a", "#n/a", "null", "none", "?"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return is_word(cell, word); });
}

std::optional<char> inferred_decimal_mark(std::string_view cell) {
  if (std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) return std::nullopt;
  const bool with_point = parse_number(cell, '.').has_value();
  if (with_point == parse_number(cell, ',').has_value()) return std::nullopt;
  return with_point ? '.' : ',';
}

}  // namespace sluice::detail::csv
