// Byte-pair encoding starts from characters, and keeps merging the pair of neighbours that ranks first.
#include <queue>
#include <utility>

#include "io/text/models.h"
#include "io/text/unicode.h"

namespace sluice::detail::text {
namespace {

std::pair<std::string, std::string> read_pair(const Json& merge, std::size_t rank) {
  if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string())
    return {merge[0].get<std::string>(), merge[1].get<std::string>()};
  const std::string line = merge.is_string() ? merge.get<std::string>() : "";
  if (std::ranges::count(line, ' ') != 1) throw Error(fmt::format("merge {} is not a pair of tokens", rank));
  return {line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1)};
}

class Bpe {
 public:
  Bpe(const Json& model, const Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        prefix_(setting<std::string>(model, "continuing_subword_prefix", "")),
        suffix_(setting<std::string>(model, "end_of_word_suffix", "")),
        unknown_(setting<std::string>(model, "unk_token", "")),
        fuses_unknown_(setting(model, "fuse_unk", false)),
        ignores_merges_(setting(model, "ignore_merges", false)) {
    const bool falls_back = setting(model, "byte_fallback", false);
    for (std::size_t byte = 0; byte < bytes_.size(); ++byte)
      bytes_[byte] = falls_back ? find_id(vocabulary, fmt::format("<0x{:02X}>", byte)) : kNoId;
    const Json& merges = list(model, "merges");
    merges_.reserve(merges.size());
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      const auto [left, right] = read_pair(merges[rank], rank);
      const auto id = [&](std::string_view token) {
        return require_id(vocabulary, token, "the merges' token");
      };
      const std::uint64_t pair = key(id(left), id(right));
      merges_[pair] = {rank, id(left + right.substr(std::min(prefix_.size(), right.size())))};
    }
  }

  void operator()(std::string_view word, Ids& ids) const {
    if (const Id whole = ignores_merges_ ? find_id(*vocabulary_, word) : kNoId; whole != kNoId)
      return ids.push_back(whole);
    std::vector<Symbol> symbols = characters(word);
    merge(symbols);
    for (std::size_t at = 0; at < symbols.size(); at = symbols[at].next) ids.push_back(symbols[at].id);
  }

 private:
  struct Merge {
    std::size_t rank;
    Id result;
  };
  /// The symbols of a word form a linked list. A link past either end is an index out of range.
  struct Symbol {
    Id id;
    std::size_t previous;
    std::size_t next;
  };

  static std::uint64_t key(Id left, Id right) {
    return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
  }

  [[nodiscard]] std::vector<Symbol> characters(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    const auto add = [&](Id id) { symbols.push_back({id, symbols.size() - 1, symbols.size() + 1}); };
    bool owes_unknown = false;
    const auto settle = [&] {
      if (std::exchange(owes_unknown, false)) add(require_id(*vocabulary_, unknown_, "the unk_token"));
    };
    std::string token;
    for (std::size_t at = 0; at < word.size();) {
      const std::size_t start = at;
      next_code(word, at);
      token.clear();
      if (start > 0) token += prefix_;
      token += word.substr(start, at - start);
      if (at == word.size()) token += suffix_;
      if (const Id id = find_id(*vocabulary_, token); id != kNoId) {
        settle();
        add(id);
      } else if (std::ranges::all_of(token, [&](unsigned char byte) { return bytes_[byte] != kNoId; })) {
        // As in `tokenizers`, these go before an unknown token that is still owed.
        for (const unsigned char byte : token) add(bytes_[byte]);
      } else if (!unknown_.empty()) {
        if (!fuses_unknown_) settle();
        owes_unknown = true;
      }
    }
    settle();
    return symbols;
  }

  void merge(std::vector<Symbol>& symbols) const {
    const auto merge_at = [&](std::size_t at) -> const Merge* {
      if (at >= symbols.size() || symbols[at].next >= symbols.size()) return nullptr;
      const auto found = merges_.find(key(symbols[at].id, symbols[symbols[at].next].id));
      return found == merges_.end() ? nullptr : &found->second;
    };
    // A candidate holds its rank in the high half and its position in the low half.
    if (symbols.size() > UINT32_MAX) throw Error("a word has more than 2^32 characters");
    std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> queue;
    const auto offer = [&](std::size_t at) {
      if (const Merge* found = merge_at(at)) queue.push(found->rank << 32U | at);
    };
    for (std::size_t at = 0; at < symbols.size(); ++at) offer(at);
    while (!queue.empty()) {
      const std::size_t rank = queue.top() >> 32U;
      const std::size_t at = queue.top() & UINT32_MAX;
      queue.pop();
      const Merge* current = merge_at(at);
      if (current == nullptr || current->rank != rank) continue;
      Symbol& left = symbols[at];
      left.id = current->result;
      left.next = std::exchange(symbols[left.next].next, symbols.size());
      if (left.next < symbols.size()) symbols[left.next].previous = at;
      offer(left.previous);
      offer(at);
    }
  }

  const Vocabulary* vocabulary_;
  std::string prefix_;
  std::string suffix_;
  std::string unknown_;
  bool fuses_unknown_;
  bool ignores_merges_;
  std::array<Id, 256> bytes_{};
  std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace

Model read_bpe(const Json& model, const Vocabulary& vocabulary) {
  allow_only(model, {"vocab", "merges", "dropout", "unk_token", "continuing_subword_prefix",
                     "end_of_word_suffix", "fuse_unk", "byte_fallback", "ignore_merges"});
  if (setting(model, "dropout", 0.0) != 0) refuse("setting", "dropout");
  return Bpe(model, vocabulary);
}

}  // namespace sluice::detail::text
