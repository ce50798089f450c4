#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice::detail::jinja {

struct Token {
  /// A word is a name, an operator or a tag's delimiter.
  enum class Kind { text, word, string, number, end };
  Kind kind;
  std::string text;
  int line;
};

/// Drops comments and white space as Jinja does with `trim_blocks` and `lstrip_blocks`. The last token is
/// `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace sluice::detail::jinja
