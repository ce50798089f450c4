// Finds the patterns of a tokenizer.json, which are written for Oniguruma, with PCRE2.
#pragma once

#include <functional>
#include <memory>

#include "io/text/settings.h"

namespace sluice::detail::text {

/// Copies share the compiled pattern, and any number of threads may use it at once.
class Pattern {
 public:
  using Visitor = std::function<void(std::size_t begin, std::size_t end, bool is_match)>;

  /// Throws for syntax that PCRE2 would read differently and that has no translation here.
  static Pattern regex(std::string_view source);
  static Pattern literal(std::string text);
  /// Reads the `pattern` of a step.
  static Pattern of(const Json& step);

  /// Visits the matches, which may be empty, and the gaps between them, in order. The text must be UTF-8.
  void scan(std::string_view text, const Visitor& visit) const;
  [[nodiscard]] std::string replace(std::string_view text, std::string_view replacement) const;
  /// Returns the first match at or after `from`. Its start is `npos` if there is none.
  [[nodiscard]] std::pair<std::size_t, std::size_t> find(std::string_view text, std::size_t from) const;

 private:
  std::string source_;
  /// A literal has no code.
  std::shared_ptr<void> code_;
};

}  // namespace sluice::detail::text
