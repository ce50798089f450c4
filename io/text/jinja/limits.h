// A template is untrusted, so all that it can use is bounded.
#pragma once

#include <fmt/format.h>
#include <sluice/error.h>

#include <cstddef>

namespace sluice::detail::jinja {

inline constexpr std::size_t kMostSourceBytes = 1U << 20U;
/// This bounds the nesting of blocks, expressions and values, and so the use of the stack.
inline constexpr int kMostDepth = 128;
/// This bounds the output and each value.
inline constexpr std::size_t kMostBytes = 64U << 20U;
inline constexpr std::size_t kMostItems = 1'000'000;
inline constexpr std::size_t kMostKeys = 256;
inline constexpr std::size_t kMostIterations = 1'000'000;
/// Work counts the bytes of all values that one rendering reads or makes, which bounds its time and memory.
inline constexpr std::size_t kMostWork = 1U << 30U;

template <typename... Parts>
[[noreturn]] void fail(fmt::format_string<Parts...> format, Parts&&... parts) {
  throw Error(fmt::format(format, std::forward<Parts>(parts)...));
}

inline void check_bytes(std::size_t count) {
  if (count > kMostBytes) fail("the output or a value is larger than {} MiB", kMostBytes >> 20U);
}

inline void check_items(std::size_t count) {
  if (count > kMostItems) fail("a sequence has more than {} items", kMostItems);
}

}  // namespace sluice::detail::jinja
