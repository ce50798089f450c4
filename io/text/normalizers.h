// Rewrites text before it is split into words.
#pragma once

#include <functional>

#include "io/text/settings.h"

namespace sluice::detail::text {

/// Clears `is_first` if the result no longer starts with what came of the first character.
using Normalizer = std::function<void(std::string& text, bool& is_first)>;

Normalizer read_normalizer(const Json& root);

}  // namespace sluice::detail::text
