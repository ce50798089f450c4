#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sluice::detail {

/// Maps keys to values whose weights have a bounded sum. It is not thread-safe.
///
/// It evicts the older of two entries that it picks at random. Evicting the oldest of all would miss every
/// time in a cycle through one more key than fits; this way the share of misses grows gradually.
template <typename Value>
class BoundedCache {
 public:
  /// Up to `fewest` entries are kept, whatever they weigh.
  explicit BoundedCache(std::size_t capacity, std::size_t fewest = 1)
      : capacity_(capacity), fewest_(fewest) {}

  /// Returns null if there is no such entry.
  Value* find(const std::string& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.last_use = ++uses_;
    return &found->second.value;
  }

  /// Adds or replaces an entry, and returns the other values that have made room for it.
  std::vector<Value> insert(std::string key, Value value, std::size_t weight) {
    const auto [place, is_new] = entries_.try_emplace(std::move(key));
    if (is_new) all_.push_back(&*place);
    weight_ += weight - place->second.weight;
    place->second = {.value = std::move(value), .weight = weight, .last_use = ++uses_};
    std::vector<Value> evicted;
    while (weight_ > capacity_ && all_.size() > fewest_) evicted.push_back(evict());
    return evicted;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto* item : all_) visit(item->second.value);
  }

 private:
  struct Entry {
    Value value{};
    std::size_t weight = 0;
    std::uint64_t last_use = 0;
  };

  std::size_t draw(std::size_t count) {
    random_ = (random_ * 6364136223846793005U) + 1442695040888963407U;
    return (random_ >> 33U) % count;
  }

  Value evict() {
    const std::size_t first = draw(all_.size());
    const std::size_t second = (first + 1 + draw(all_.size() - 1)) % all_.size();
    std::swap(all_[all_[first]->second.last_use < all_[second]->second.last_use ? first : second],
              all_.back());
    auto node = entries_.extract(all_.back()->first);
    all_.pop_back();
    weight_ -= node.mapped().weight;
    return std::move(node.mapped().value);
  }

  std::size_t capacity_;
  std::size_t fewest_;
  std::size_t weight_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t random_ = 0;
  std::unordered_map<std::string, Entry> entries_;
  std::vector<std::pair<const std::string, Entry>*> all_;
};

}  // namespace sluice::detail
