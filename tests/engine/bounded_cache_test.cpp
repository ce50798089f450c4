#include "engine/support/bounded_cache.h"

#include <catch2/catch_test_macros.hpp>

namespace sluice::detail::bounded_cache_test {
namespace {

/// Returns the share of hits in the last of 20 cycles through `keys` keys, in a cache with room for 100.
double hit_rate(int keys) {
  BoundedCache<int> cache(100);
  int hits = 0;
  for (int step = 0; step < 20 * keys; ++step) {
    const std::string key = std::to_string(step % keys);
    const int* found = cache.find(key);
    if (found == nullptr) cache.insert(key, step % keys, 1);
    if (found != nullptr && *found == step % keys && step >= 19 * keys) ++hits;
  }
  return static_cast<double>(hits) / keys;
}

TEST_CASE("a cycle through more keys than a cache holds loses its hits gradually") {
  CHECK(hit_rate(100) == 1);
  CHECK(hit_rate(101) > 0.9);
  CHECK(hit_rate(120) > 0.5);
}

TEST_CASE("a cache stays within its weight, but keeps its fewest entries and the newest") {
  BoundedCache<int> cache(10, 2);
  for (int key = 0; key < 10; ++key) CHECK(cache.insert(std::to_string(key), key, 1).empty());
  CHECK(cache.insert("0", 0, 1).empty());
  CHECK(cache.insert("large", 99, 4).size() == 4);
  CHECK(cache.insert("huge", 100, 1000).size() == 6);
  CHECK(cache.find("huge") != nullptr);
}

}  // namespace
}  // namespace sluice::detail::bounded_cache_test
