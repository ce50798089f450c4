// Choices that are made by timing, and remembered on disk so that a second start times nothing.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace sluice::detail {

/// The candidate that is remembered for `key`, or else the one that takes the fewest `seconds`, which is
/// then remembered. Infinity rules a candidate out, and the result is empty if all are. NaN does so for this
/// once, and then nothing is remembered. The key and the
/// names are single lines, and the key holds all that the timings depend on.
///
/// A cache that is damaged, of another version or not writable only costs the search.
std::optional<std::size_t> fastest(const std::string& key, std::span<const std::string> candidates,
                                   const std::function<double(std::size_t)>& seconds);

}  // namespace sluice::detail
