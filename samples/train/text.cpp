#include "train/text.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

namespace sluice::training {
namespace {

/// Removes the first character from `text`, and returns it.
std::string_view take_character(std::string_view& text) {
  const auto ones = [&](std::size_t at) { return std::countl_one(static_cast<unsigned char>(text[at])); };
  const std::size_t most = std::min<std::size_t>(ones(0), text.size());
  std::size_t length = 1;
  while (length < most && ones(length) == 1) ++length;
  const std::string_view character = text.substr(0, length);
  text.remove_prefix(length);
  return character;
}

}  // namespace

Alphabet::Alphabet(std::string_view text) {
  std::set<std::string_view> seen;
  while (!text.empty()) seen.insert(take_character(text));
  characters_.assign(seen.begin(), seen.end());
}

Tokens Alphabet::encode(std::string_view text) const {
  Tokens tokens;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const auto found = std::lower_bound(characters_.begin(), characters_.end(), character);
    if (found == characters_.end() || *found != character) {
      throw Error(fmt::format("the character {:?} is nowhere in the training text", character));
    }
    tokens.push_back(found - characters_.begin());
  }
  return tokens;
}

double bigram_perplexity(std::span<const std::int64_t> training, std::span<const std::int64_t> held_out,
                         std::int64_t alphabet_size) {
  struct Followers {
    std::map<std::int64_t, double> counts;
    double total = 0;
  };
  std::vector<Followers> after(alphabet_size);
  std::vector<double> singles(alphabet_size, 1);
  for (const std::int64_t token : training) ++singles[token];
  for (std::size_t i = 1; i < training.size(); ++i) {
    ++after[training[i - 1]].counts[training[i]];
    ++after[training[i - 1]].total;
  }
  double surprise = 0;
  for (std::size_t i = 1; i < held_out.size(); ++i) {
    const auto& [counts, total] = after[held_out[i - 1]];
    const auto seen = counts.find(held_out[i]);
    const double alone = singles[held_out[i]] / static_cast<double>(std::ssize(training) + alphabet_size);
    const double kinds = std::max(static_cast<double>(counts.size()), 1.0);
    surprise -= std::log(((seen == counts.end() ? 0 : seen->second) + (kinds * alone)) / (total + kinds));
  }
  return std::exp(surprise / static_cast<double>(held_out.size() - 1));
}

}  // namespace sluice::training
