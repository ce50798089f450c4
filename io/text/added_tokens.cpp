#include "io/text/added_tokens.h"

#include "io/text/pattern.h"
#include "io/text/unicode.h"

namespace sluice::detail::text {
namespace {

bool is_word_at(std::string_view text, std::size_t at) {
  static const Pattern kWord = Pattern::regex(R"([\w\x{200C}\x{200D}])");
  std::size_t end = at;
  next_code(text, end);
  return kWord.find(text.substr(at, end - at), 0).first == 0;
}

bool touches_word(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin > 0 && is_word_at(text, previous_start(text, begin))) ||
         (end < text.size() && is_word_at(text, end));
}

}  // namespace

void AddedTokens::add(std::string_view content, const AddedToken& token) {
  if (content.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(content[0]));
  std::size_t node = 0;
  for (const unsigned char byte : content) {
    node = edges_.try_emplace(node * 256 + byte, nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  if (nodes_[node].id == kNoId) nodes_[node] = token;
}

std::pair<const AddedToken*, std::size_t> AddedTokens::longest_at(std::string_view text,
                                                                  std::size_t at) const {
  std::pair<const AddedToken*, std::size_t> longest{nullptr, at + 1};
  if (!first_bytes_[static_cast<unsigned char>(text[at])]) return longest;
  for (std::size_t node = 0; at < text.size();) {
    const auto edge = edges_.find(node * 256 + static_cast<unsigned char>(text[at++]));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (nodes_[node].id != kNoId) longest = {&nodes_[node], at};
  }
  return longest;
}

void AddedTokens::split(std::string_view text, bool is_first, Ids& ids, const PieceSink& sink) const {
  std::size_t done = 0;
  const auto pass = [&](std::string_view piece) {
    if (!piece.empty()) sink(piece, is_first && done == 0);
  };
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t begin = at;
    const auto [token, end] = longest_at(text, begin);
    at = end;
    if (token == nullptr || (token->is_single_word && touches_word(text, begin, end))) continue;
    const std::string_view before = text.substr(done, std::max(begin, done) - done);
    pass(token->strips_left ? before.substr(0, start_of_last_spaces(before)) : before);
    ids.push_back(token->id);
    done = token->strips_right ? end_of_spaces(text, std::max(end, done)) : end;
  }
  pass(text.substr(done));
}

}  // namespace sluice::detail::text
