#include "io/text/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace sluice::detail::jinja {
namespace {

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

std::string_view last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && continues(text[start])) --start;
  return text.substr(start);
}

}  // namespace

std::string_view first_character(std::string_view text) {
  return {text.begin(), std::find_if_not(text.begin() + 1, text.end(), continues)};
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues);
}

bool is_space(std::string_view character) {
  const char byte = character[0];
  if (character.size() == 1) return (byte >= '\t' && byte <= '\r') || (byte >= '\x1C' && byte <= ' ');
  constexpr std::string_view kOthers = "\u0085\u00A0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (character >= "\u2000" && character <= "\u200A") ||
         (!continues(byte) && kOthers.find(character) != std::string_view::npos);
}

std::string_view strip(std::string_view text, bool left, bool right, const std::string* characters) {
  std::set<std::string_view> chosen;
  if (characters != nullptr) {
    for (std::string_view rest = *characters; !rest.empty();)
      rest.remove_prefix(chosen.insert(first_character(rest)).first->size());
  }
  const auto goes = [&](std::string_view one) {
    return characters != nullptr ? chosen.contains(one) : is_space(one);
  };
  while (left && !text.empty() && goes(first_character(text)))
    text.remove_prefix(first_character(text).size());
  while (right && !text.empty() && goes(last_character(text)))
    text.remove_suffix(last_character(text).size());
  return text;
}

std::size_t find(std::string_view text, std::string_view part) {
  const void* place = memmem(text.data(), text.size(), part.data(), part.size());
  return place == nullptr ? std::string_view::npos : static_cast<const char*>(place) - text.data();
}

void append_character(std::string& text, char32_t code) {
  const unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((more == 0 ? 0 : 0xFF80U >> more) | (code >> (6 * more)));
  for (unsigned i = more; i-- > 0;) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

}  // namespace sluice::detail::jinja
