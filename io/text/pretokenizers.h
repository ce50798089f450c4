// Splits normalised text into the words that a model encodes one by one.
#pragma once

#include <functional>

#include "io/text/settings.h"

namespace sluice::detail::text {

/// Takes a piece that is not empty. `is_first` says whether it starts where the user's text does.
using PieceSink = std::function<void(std::string_view piece, bool is_first)>;
using Pretokenizer = std::function<void(std::string_view piece, bool is_first, const PieceSink& sink)>;

Pretokenizer read_pretokenizer(const Json& root);

/// The pre-tokenizer and the decoder of this name have the same settings.
struct Metaspace {
  explicit Metaspace(const Json& step);

  std::string mark;
  /// Is "always", "first" or "never".
  std::string prepends;
  bool splits;
};

}  // namespace sluice::detail::text
