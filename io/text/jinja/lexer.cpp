#include "io/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "io/text/jinja/limits.h"
#include "io/text/jinja/strings.h"

namespace sluice::detail::jinja {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    for (bool starts_line = true; !rest_.empty();) {
      std::size_t open = rest_.find('{');
      while (open != kNowhere && rest_.substr(open + 1, 1).find_first_of("{%#") != 0)
        open = rest_.find('{', open + 1);
      std::string_view text = advance(open);
      const std::string opener(advance(2));
      if (take("-")) {
        text = strip(text, false, true);
      } else if (!take("+") && (opener == "{%" || opener == "{#")) {
        const std::size_t line = text.rfind('\n') + 1;
        if ((line > 0 || starts_line) && strip(text.substr(line), true, false).empty())
          text = text.substr(0, line);
      }
      if (!text.empty()) add(Token::Kind::text, text);
      if (opener.empty()) break;
      const char sign = opener == "{#" ? comment() : tag(opener);
      if (sign == '-') skip_spaces();
      starts_line = sign != '+' && opener != "{{" && take("\n");
    }
    add(Token::Kind::end, "the end");
    return std::move(tokens_);
  }

 private:
  std::string_view advance(std::size_t count) {
    const std::string_view passed = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
    return passed;
  }
  bool take(std::string_view start) { return rest_.starts_with(start) && !advance(start.size()).empty(); }
  void skip_spaces() { advance(rest_.size() - strip(rest_, true, false).size()); }
  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  /// Like `tag`, this returns the character that may control the white space after it.
  char comment() {
    const std::size_t close = rest_.find("#}");
    if (close == kNowhere) fail("line {}: a comment is not closed", line_);
    const std::string_view text = advance(close + 2);
    return close > 0 ? text[close - 1] : ' ';
  }

  char tag(const std::string& opener) {
    const std::string closer = opener == "{{" ? "}}" : "%}";
    add(Token::Kind::word, opener);
    for (int braces = 0;;) {
      skip_spaces();
      if (rest_.empty()) fail("line {}: a tag is not closed by {:?}", line_, closer);
      const char first = rest_[0];
      if (braces == 0 && (take(closer) || take("-" + closer) || (opener == "{%" && take("+%}")))) {
        add(Token::Kind::word, closer);
        return first;
      }
      if (first == '"' || first == '\'') {
        string();
      } else if (is_in_name(first)) {
        add(is_digit(first) ? Token::Kind::number : Token::Kind::word,
            advance(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
      } else {
        braces += first == '{' ? 1 : first == '}' ? -1 : 0;
        const std::string_view two = rest_.substr(0, 2);
        const bool is_pair =
            two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "//" || two == "**";
        add(Token::Kind::word, advance(is_pair ? 2 : first_character(rest_).size()));
      }
    }
  }

  void string() {
    const int line = line_;
    std::string text;
    for (const std::string_view quote = advance(1); !take(quote);) {
      if (rest_.empty()) fail("line {}: a string is not closed", line);
      if (!take("\\")) {
        text += advance(1);
      } else if (!rest_.empty() && !take("\n")) {
        escape(text);
      }
    }
    add(Token::Kind::string, text);
  }

  void escape(std::string& text) {
    const char letter = advance(1)[0];
    if (const std::size_t at = std::string_view("abfnrtv\\'\"").find(letter); at != kNowhere) {
      text += "\a\b\f\n\r\t\v\\'\""[at];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const std::size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      const std::string digits(advance(count));
      std::uint32_t code = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
      if (end != digits.data() + count || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
        fail("line {}: the escape {:?} is not a character", line_, letter + digits);
      append_character(text, code);
    } else if (letter == 'N' || is_digit(letter) || static_cast<unsigned char>(letter) >= 0x80) {
      fail("line {}: the escape {:?} is not supported", line_, letter);
    } else {
      text += {'\\', letter};
    }
  }

  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (source.size() > kMostSourceBytes) fail("is larger than {} MiB", kMostSourceBytes >> 20U);
  // Jinja makes all line ends alike, and drops the last.
  std::string plain;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return Lexer(plain).run();
}

}  // namespace sluice::detail::jinja
