// A training step's kernels evict the trace's memory and the model's handles from the CPU cache. Tracing
// would spend most of its time on cache misses, so it prefetches what it will touch.
#pragma once

#include <cstddef>

#include "ops/core/array_data.h"

namespace sluice::detail {

inline void prefetch_bytes(const void* memory, std::size_t bytes = 1) {
  for (std::size_t at = 0; at < bytes; at += 64) {
    __builtin_prefetch(static_cast<const char*>(memory) + at, 1);
    asm volatile("");  // a loop with no other effect may be dropped
  }
}

/// Prefetches the array's `ArrayData`, which has the reference count in front of it.
inline void prefetch_array(const Array& array) {
  if (array.defined()) prefetch_bytes(&data_of(array), sizeof(ArrayData));
}

/// Prefetches the storage's reference count and versions. Call `prefetch_array` first.
inline void prefetch_storage(const Array& array) {
  if (!array.defined() || data_of(array).storage == nullptr) return;
  const Storage* storage = data_of(array).storage.get();
  prefetch_bytes(reinterpret_cast<const char*>(storage) - sizeof(void*));
  prefetch_bytes(&storage->versions);
}

}  // namespace sluice::detail
