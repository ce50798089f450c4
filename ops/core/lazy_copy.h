// The result of `slice`, `transpose` and their kin is a value of its own, but eager code puts off the copy. A
// kernel that takes strides reads the source instead. The copy is made when any other needs it, when either
// array is about to be written, or when a small slice is all that keeps its source alive.
#pragma once

#include <mutex>
#include <optional>

#include "engine/scheduler/parallel.h"
#include "ops/core/array_data.h"
#include "ops/core/region.h"

namespace sluice::detail {

struct LazyCopy {
  StoragePtr source;
  /// Unless this is row-major, the region is all of it.
  TensorType source_type;
  Region region;
  Where where;
  /// It was made inside a `PushBatch`, so no other thread has it yet.
  bool is_batched = false;
};

/// Returns a row-major copy of a region of a concrete array, or an undefined array if that cannot be put off.
Array copy_lazily(const Array& source, const Region& region, Where where);

/// Returns what the storage is still to be copied from, or null.
std::shared_ptr<const LazyCopy> pending_copy(const Storage& storage);

void make_pending_copy(const StoragePtr& storage);
/// Queues the copy, if the storage is still waiting for one.
inline void materialize(const StoragePtr& storage) {
  if (storage->lazy.is_pending.load()) make_pending_copy(storage);
}

/// One must exist while a write to the storage is being queued. It first makes the copies that the write
/// would spoil.
class WriteGuard {
 public:
  explicit WriteGuard(const StoragePtr& storage);
  WriteGuard(WriteGuard&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  ~WriteGuard() {
    if (storage_ != nullptr) --storage_->lazy.writers;
  }

 private:
  Storage* storage_;
};

/// While one exists, no other thread makes a pending copy, so this one can queue a read of a source. Pushes
/// do not wait for room meanwhile, since that could hold up a thread which the queued work is waiting for.
class LazyCopyLock {
 public:
  LazyCopyLock();
  ~LazyCopyLock();
  LazyCopyLock(const LazyCopyLock&) = delete;
  LazyCopyLock& operator=(const LazyCopyLock&) = delete;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  std::optional<ScopedRole> never_waits_;
};

}  // namespace sluice::detail
