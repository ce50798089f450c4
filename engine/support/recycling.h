// Allocates memory for nodes. One thread creates them and another frees them, which is malloc's slowest case.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace sluice::detail {

void* allocate_recycled(std::size_t bytes);
/// `bytes` must be the size that was requested.
void release_recycled(void* memory, std::size_t bytes) noexcept;

template <typename T>
struct RecyclingAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name

  RecyclingAllocator() = default;
  template <typename Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_recycled(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) noexcept { release_recycled(memory, count * sizeof(T)); }
  friend bool operator==(RecyclingAllocator, RecyclingAllocator) = default;
};

// Tracing creates thousands of small objects that are all freed together. malloc would coalesce them as they
// are freed, and split them again at the next call.

template <typename T>
using RecycledVector = std::vector<T, RecyclingAllocator<T>>;

template <typename T, typename... Arguments>
std::shared_ptr<T> make_recycled(Arguments&&... arguments) {
  return std::allocate_shared<T>(RecyclingAllocator<T>(), std::forward<Arguments>(arguments)...);
}

}  // namespace sluice::detail
