#include "io/text/normalizers.h"

#include "io/text/pattern.h"
#include "io/text/unicode.h"

namespace sluice::detail::text {
namespace {

/// Replaces each character with what `write` appends for it.
template <typename Write>
void rewrite(std::string& text, bool& is_first, const Write& write) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    write(result, next_code(text, at));
    if (result.empty()) is_first = false;
  }
  text = std::move(result);
}

void to_normal_form(std::string& text, bool composes, bool is_compatible) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (is_compatible ? UTF8PROC_COMPAT : 0) |
                                     (composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  std::vector<Code> codes;
  std::array<Code, 32> parts{};  // The longest decomposition has 18 characters.
  for (std::size_t at = 0; at < text.size();) {
    const auto count =
        utf8proc_decompose_char(next_code(text, at), parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  // The marks are sorted here, because utf8proc takes quadratic time over a long run of them.
  const auto order = [](Code code) { return utf8proc_get_property(code)->combining_class; };
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run, codes.end(), [&](Code code) { return order(code) == 0; });
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, order);
    run = end == codes.end() ? end : end + 1;
  }
  if (composes) codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  text.clear();
  for (const Code code : codes) append(text, code);
}

void to_lower_case(std::string& text, bool& is_first) {
  rewrite(text, is_first, [](std::string& result, Code code) {
    append(result, utf8proc_tolower(code));
    if (code == U'İ') append(result, 0x307);  // This letter alone becomes two characters.
  });
}

/// Removes the marks of the categories from Mn to `last`.
void remove_marks(std::string& text, bool& is_first, utf8proc_category_t last) {
  rewrite(text, is_first, [&](std::string& result, Code code) {
    if (!is_in(code, UTF8PROC_CATEGORY_MN, last)) append(result, code);
  });
}

bool is_ideograph(Code code) {
  const auto within = [&](Code first, Code last) { return code >= first && code <= last; };
  return within(0x3400, 0x4DBF) || within(0x4E00, 0x9FFF) || within(0xF900, 0xFAFF) ||
         within(0x20000, 0x2A6DF) || within(0x2A700, 0x2B81F) || within(0x2B920, 0x2CEAF) ||
         within(0x2F800, 0x2FA1F);
}

bool is_noise(Code code) {
  return code == 0xFFFD || (code != '\t' && code != '\n' && code != '\r' &&
                            is_in(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO));
}

Normalizer read_bert(const Json& step) {
  const bool cleans = setting(step, "clean_text", true);
  const bool pads = setting(step, "handle_chinese_chars", true);
  const bool lowers = setting(step, "lowercase", true);
  const bool strips = setting(step, "strip_accents", lowers);
  return [=](std::string& text, bool& is_first) {
    rewrite(text, is_first, [&](std::string& result, Code code) {
      if (cleans && is_noise(code)) return;
      const bool is_padded = pads && is_ideograph(code);
      if (is_padded) result += ' ';
      append(result, cleans && is_space(code) ? ' ' : code);
      if (is_padded) result += ' ';
    });
    if (strips) {
      to_normal_form(text, false, false);
      remove_marks(text, is_first, UTF8PROC_CATEGORY_MN);
    }
    if (lowers) to_lower_case(text, is_first);
  };
}

Normalizer read_step(const Json& step) {
  for (const std::string_view form : {"NFC", "NFD", "NFKC", "NFKD"}) {
    if (is_step(step, form))
      return [form](std::string& text, bool&) { to_normal_form(text, form.back() == 'C', form[2] == 'K'); };
  }
  if (is_step(step, "BertNormalizer", {"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"}))
    return read_bert(step);
  if (is_step(step, "Lowercase")) return to_lower_case;
  if (is_step(step, "StripAccents"))
    return [](std::string& text, bool& is_first) { remove_marks(text, is_first, UTF8PROC_CATEGORY_ME); };
  if (is_step(step, "Prepend", {"prepend"})) {
    return [prefix = setting<std::string>(step, "prepend")](std::string& text, bool&) {
      if (!text.empty()) text.insert(0, prefix);
    };
  }
  if (is_step(step, "Replace", {"pattern", "content"})) {
    return [pattern = Pattern::of(step), content = setting<std::string>(step, "content")](std::string& text,
                                                                                          bool& is_first) {
      // A replacement counts as coming from the last character that it replaces.
      const auto [begin, end] = pattern.find(text, 0);
      if (begin == 0 && end > 0 && (content.empty() || previous_start(text, end) > 0)) is_first = false;
      text = pattern.replace(text, content);
    };
  }
  if (is_step(step, "Strip", {"strip_left", "strip_right"})) {
    return [left = setting<bool>(step, "strip_left"), right = setting<bool>(step, "strip_right")](
               std::string& text, bool& is_first) {
      if (right) text.resize(start_of_last_spaces(text));
      const std::size_t count = left ? end_of_spaces(text, 0) : 0;
      text.erase(0, count);
      if (count > 0) is_first = false;
    };
  }
  refuse("normalizer", setting<std::string>(step, "type"));
}

}  // namespace

Normalizer read_normalizer(const Json& root) {
  std::vector<Normalizer> steps;
  for (const Json* step : steps_of(root, "normalizers")) steps.push_back(read_step(*step));
  return [steps](std::string& text, bool& is_first) {
    for (const Normalizer& step : steps) step(text, is_first);
  };
}

}  // namespace sluice::detail::text
