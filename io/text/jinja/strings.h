// These functions treat UTF-8 as Python treats a string. Bytes that are not UTF-8 pass through.
#pragma once

#include <string>
#include <string_view>

namespace sluice::detail::jinja {

/// The text must not be empty.
std::string_view first_character(std::string_view text);
std::size_t count_characters(std::string_view text);
bool is_space(std::string_view character);
/// Strips any of `characters`, or white space if it is null.
std::string_view strip(std::string_view text, bool left, bool right, const std::string* characters = nullptr);
/// Unlike `std::string::find`, this takes linear time on any input.
std::size_t find(std::string_view text, std::string_view part);
void append_character(std::string& text, char32_t code);

}  // namespace sluice::detail::jinja
