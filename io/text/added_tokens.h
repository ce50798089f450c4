// Finds the added tokens in a text, which the model never sees.
#pragma once

#include <bitset>

#include "io/text/models.h"
#include "io/text/pretokenizers.h"

namespace sluice::detail::text {

struct AddedToken {
  Id id = kNoId;
  bool strips_left = false;
  bool strips_right = false;
  bool is_single_word = false;
};

class AddedTokens {
 public:
  void add(std::string_view content, const AddedToken& token);
  /// Appends the tokens in the text to `ids`, preferring the leftmost and then the longest. What lies between
  /// them goes to `sink`, in order.
  void split(std::string_view text, bool is_first, Ids& ids, const PieceSink& sink) const;

 private:
  /// Returns the longest token that starts at `at`, if any, and where it ends.
  [[nodiscard]] std::pair<const AddedToken*, std::size_t> longest_at(std::string_view text,
                                                                     std::size_t at) const;

  std::bitset<256> first_bytes_;
  /// The tokens form a trie. An edge's key is its node times 256 plus its byte.
  std::unordered_map<std::size_t, std::size_t> edges_;
  std::vector<AddedToken> nodes_{AddedToken{}};
};

}  // namespace sluice::detail::text
