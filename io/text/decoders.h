// Turns tokens back into text, a few at a time.
#pragma once

#include <functional>

#include "io/text/settings.h"

namespace sluice::detail::text {

using Tokens = std::vector<std::string>;

/// A decoder remembers its place in one text, so each text needs its own copy.
class Decoder {
 public:
  /// A step rewrites the tokens in place. It may hold some back until a later call, or until the last.
  using Step = std::function<void(Tokens& tokens, bool is_last)>;

  Decoder() = default;
  explicit Decoder(const Json& root);

  /// Returns the text that no later token can change.
  std::string feed(Tokens tokens, bool is_last);

 private:
  std::vector<Step> steps_;
};

}  // namespace sluice::detail::text
