// WordPiece keeps taking the longest token that starts the rest of a word.
#include "io/text/models.h"
#include "io/text/unicode.h"

namespace sluice::detail::text {

Model read_wordpiece(const Json& model, const Vocabulary& vocabulary) {
  allow_only(model, {"vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  const Id unknown = require_id(vocabulary, setting<std::string>(model, "unk_token"), "the unk_token");
  const auto prefix = setting<std::string>(model, "continuing_subword_prefix");
  const auto most_characters = setting<std::size_t>(model, "max_input_chars_per_word");
  std::size_t longest = 0;
  for (const auto& entry : vocabulary) longest = std::max(longest, entry.first.size());
  return [=, &vocabulary](std::string_view word, Ids& ids) {
    if (word.size() - std::ranges::count_if(word, is_continuation) > most_characters)
      return ids.push_back(unknown);
    const std::size_t before = ids.size();
    std::string token;
    for (std::size_t at = 0; at < word.size();) {
      token = at == 0 ? "" : prefix;
      const std::size_t bare = token.size();
      token += word.substr(at, longest);
      // A candidate that ends inside a character is in no vocabulary.
      Id id = kNoId;
      for (; token.size() > bare; token.pop_back()) {
        id = find_id(vocabulary, token);
        if (id != kNoId) break;
      }
      if (id == kNoId) {
        ids.resize(before);
        return ids.push_back(unknown);
      }
      ids.push_back(id);
      at += token.size() - bare;
    }
  };
}

}  // namespace sluice::detail::text
