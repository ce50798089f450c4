#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::training {

using Tokens = std::vector<std::int64_t>;

/// Numbers the characters of a text in byte order. A byte that is not valid UTF-8 counts as a character too.
class Alphabet {
 public:
  explicit Alphabet(std::string_view text);

  [[nodiscard]] std::int64_t size() const { return std::ssize(characters_); }
  /// Throws on a character that was not in the constructor's text.
  [[nodiscard]] Tokens encode(std::string_view text) const;
  [[nodiscard]] const std::string& decode(std::int64_t token) const { return characters_.at(token); }

 private:
  std::vector<std::string> characters_;
};

/// Returns the perplexity of a bigram model on every token of `held_out` but the first. The model counts
/// pairs in `training`, and uses Witten-Bell smoothing.
double bigram_perplexity(std::span<const std::int64_t> training, std::span<const std::int64_t> held_out,
                         std::int64_t alphabet_size);

}  // namespace sluice::training
