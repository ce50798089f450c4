// A model turns one word into ids.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>

#include "io/text/settings.h"

namespace sluice::detail::text {

using Id = std::int32_t;
using Ids = std::vector<std::int64_t>;
inline constexpr Id kNoId = -1;

struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};
/// A `string_view` can be looked up in this map without a copy.
template <typename Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;
using Vocabulary = TextMap<Id>;

inline Id find_id(const Vocabulary& vocabulary, std::string_view token) {
  const auto found = vocabulary.find(token);
  return found == vocabulary.end() ? kNoId : found->second;
}

inline Id require_id(const Vocabulary& vocabulary, std::string_view token, std::string_view role) {
  const Id id = find_id(vocabulary, token);
  if (id == kNoId) throw Error(fmt::format("{} {:?} is not in the vocabulary", role, token));
  return id;
}

/// Appends the ids of a word that is not empty.
using Model = std::function<void(std::string_view word, Ids& ids)>;

/// The vocabulary must outlive the model.
Model read_bpe(const Json& model, const Vocabulary& vocabulary);
Model read_wordpiece(const Json& model, const Vocabulary& vocabulary);

}  // namespace sluice::detail::text
