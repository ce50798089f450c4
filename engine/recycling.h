// Memory for nodes. One thread makes them and another drops them, which is malloc's slowest case.
#pragma once

#include <cstddef>

namespace sluice::detail {

void* allocate_recycled(std::size_t bytes);
/// `bytes` is what was asked for.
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

}  // namespace sluice::detail
