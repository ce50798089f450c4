#include "io/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cctype>
#include <limits>

#include "io/text/unicode.h"

namespace sluice::detail::text {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::shared_ptr<pcre2_code> compile(std::string_view source, int& error) {
  const std::string whole = fmt::format("(*LF){}", source);
  PCRE2_SIZE offset = 0;
  return {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(whole.data()), whole.size(),
                        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr),
          pcre2_code_free};
}

/// Translates the escape that starts `rest`, and sets `size` to its length.
std::string translate_escape(std::string_view rest, bool is_in_class, std::size_t& size) {
  constexpr std::string_view kWord = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  const char letter = rest[1];
  size = 2;
  // PCRE2's own \s also takes U+180E.
  if (letter == 's') return R"(\p{White_Space})";
  if (letter == 'S') return R"(\P{White_Space})";
  if (letter == 'w' && is_in_class) return std::string(kWord);
  if ((letter == 'w' || letter == 'W') && !is_in_class)
    return fmt::format("[{}{}²³¹¼½¾]", letter == 'W' ? "^" : "", kWord);
  if (letter == 'u' && rest.size() >= 6) {
    size = 6;
    return fmt::format("\\x{{{}}}", rest.substr(2, 4));
  }
  if (const std::size_t end = rest.find('}');
      rest.substr(2).starts_with('{') && end != kNone && (letter == 'p' || letter == 'P' || letter == 'x')) {
    size = end + 1;
    // To PCRE2 a script's bare name also covers characters that it shares with other scripts.
    const std::string script = fmt::format("\\{}{{sc:{}", letter, rest.substr(3, end - 2));
    int error = 0;
    return compile(script, error) ? script : std::string(rest.substr(0, size));
  }
  if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
      std::string_view("AzZdDaefnrtx").find(letter) == kNone)
    refuse("pattern syntax", rest.substr(0, 2));
  return std::string(rest.substr(0, 2));
}

std::string translate(std::string_view source) {
  std::string result;
  bool is_in_class = false;
  for (std::size_t size = 1; !source.empty(); source.remove_prefix(size)) {
    if (source[0] == '\\' && source.size() > 1) {
      result += translate_escape(source, is_in_class, size);
      continue;
    }
    const auto refuse_any = [&](std::initializer_list<std::string_view> spellings) {
      for (const std::string_view spelling : spellings) {
        if (source.starts_with(spelling)) refuse("pattern syntax", spelling);
      }
    };
    if (is_in_class) {
      refuse_any({"[", "&&"});
    } else {
      refuse_any({"}+", "(?m", "(?im", "(*"});
    }
    if (source[0] == '[' || source[0] == ']') is_in_class = source[0] == '[';
    result += source[0];
    size = 1;
  }
  return result;
}

/// Holds what one thread needs for matching.
struct Matcher {
  Matcher() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_set_match_limit(context.get(), std::numeric_limits<std::int32_t>::max());
  }
  std::shared_ptr<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern Pattern::regex(std::string_view source) {
  int error = 0;
  const auto code = compile(translate(source), error);
  if (!code) throw Error(fmt::format("the pattern {:?} is invalid: {}", source, message_of(error)));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // If this fails, the interpreter matches.
  Pattern pattern;
  pattern.source_ = source;
  pattern.code_ = code;
  return pattern;
}

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.source_ = std::move(text);
  return pattern;
}

Pattern Pattern::of(const Json& step) {
  const Json& pattern = member(step, "pattern");
  return pattern.contains("Regex") ? regex(setting<std::string>(pattern, "Regex"))
                                   : literal(setting<std::string>(pattern, "String"));
}

std::pair<std::size_t, std::size_t> Pattern::find(std::string_view text, std::size_t from) const {
  if (!code_) {
    const std::size_t begin = text.find(source_, from);
    return {begin, begin + source_.size()};
  }
  const auto match = [&](const Matcher& matcher, std::uint32_t options,
                         std::pair<std::size_t, std::size_t>& found) {
    const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                   reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   options | PCRE2_NO_UTF_CHECK, matcher.data.get(), matcher.context.get());
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(matcher.data.get());
    if (result >= 0) found = {offsets[0], offsets[1]};
    return result;
  };
  thread_local const Matcher kMatcher;
  std::pair found{kNone, kNone};
  int result = match(kMatcher, 0, found);
  // A group that repeats very often outgrows the JIT's stack. The interpreter uses the heap, freed here at
  // once.
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(Matcher(), PCRE2_NO_JIT, found);
  if (result < PCRE2_ERROR_NOMATCH)
    throw Error(fmt::format("the pattern {:?} failed: {}", source_, message_of(result)));
  return found;
}

void Pattern::scan(std::string_view text, const Visitor& visit) const {
  std::size_t done = 0;
  bool has_matched = false;
  for (std::size_t from = 0; !text.empty() && from <= text.size();) {
    const auto [begin, end] = find(text, from);
    if (begin == kNone) break;
    from = end;
    if (begin == end) {
      if (from == text.size()) {
        ++from;
      } else {
        next_code(text, from);
      }
      if (has_matched && begin == done) continue;
    }
    if (begin > done) visit(done, begin, false);
    visit(begin, end, true);
    done = end;
    has_matched = true;
  }
  if (done < text.size()) visit(done, text.size(), false);
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  scan(text, [&](std::size_t begin, std::size_t end, bool is_match) {
    result += is_match ? replacement : text.substr(begin, end - begin);
  });
  return result;
}

}  // namespace sluice::detail::text
