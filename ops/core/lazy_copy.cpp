#include "ops/core/lazy_copy.h"

#include <algorithm>

#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "engine/support/fork.h"
#include "ops/core/call_settings.h"
#include "ops/core/eager.h"

namespace sluice::detail {
namespace {

std::recursive_mutex& lazy_mutex() {
  static auto* const mutex =
      new std::recursive_mutex;  // never freed: a static's destructor may drop an array
  return *mutex;
}

/// Returns the pending copies of `source`, and forgets those that are gone or have been made. It needs the
/// mutex.
std::vector<StoragePtr> lazy_readers_of(Storage& source) {
  std::vector<StoragePtr> readers;
  std::erase_if(source.lazy.readers, [&](const std::weak_ptr<Storage>& each) {
    StoragePtr reader = each.lock();
    if (reader == nullptr || !reader->lazy.is_pending) return true;
    readers.push_back(std::move(reader));
    return false;
  });
  source.lazy.has_readers = !readers.empty();
  return readers;
}

/// Runs when the last handle to a sliced array is dropped.
void release_source(const std::weak_ptr<Storage>& dropped) noexcept try {
  const StoragePtr source = dropped.lock();
  if (source == nullptr || !source->lazy.has_readers || is_forked_child()) return;
  const LazyCopyLock lock;
  const std::vector<StoragePtr> readers = lazy_readers_of(*source);
  std::size_t bytes = 0;
  for (const StoragePtr& reader : readers) bytes += reader->block.bytes();
  if (2 * bytes < source->block.bytes()) std::ranges::for_each(readers, materialize);
} catch (...) {  // NOLINT(bugprone-empty-catch): the slices then keep their source, and are still right
}

}  // namespace

LazyCopyLock::LazyCopyLock() : lock_(lazy_mutex()) {
  ThreadRole role = thread_role();
  role.in_node = true;
  never_waits_.emplace(role);
}

LazyCopyLock::~LazyCopyLock() {
  never_waits_.reset();
  lock_.unlock();
  // Pushing nothing waits for room, or in serial mode for what was pushed.
  if (!thread_role().in_node) default_scheduler().push_together({});
}

Array copy_lazily(const Array& source, const Region& region, Where where) {
  ArrayData& data = data_of(source);
  LazyCopy wanted{.source = data.storage, .source_type = data.type, .region = region, .where = where};
  if (region.shape.size() == 0 ||
      (data.type.layout != Layout::row_major && region != Region(data.type.shape)))
    return {};
  const std::scoped_lock lock(lazy_mutex());
  if (const std::shared_ptr<LazyCopy>& earlier = data.storage->lazy.pending) {
    std::optional<Region> composed = earlier->region.reshaped(data.type.shape);
    if (composed) composed = composed->composed_with(region);
    if (!composed || earlier->source_type.layout != Layout::row_major) return {};
    wanted = {
        .source = earlier->source, .source_type = earlier->source_type, .region = *composed, .where = where};
  } else if (ArrayData& owner = data.view != nullptr ? data_of(data.view->base) : data;
             owner.on_drop.use_count() == 0) {
    owner.on_drop = {nullptr,
                     [storage = std::weak_ptr(data.storage)](void* /*nothing*/) { release_source(storage); }};
  }
  wanted.is_batched = PushBatch::current(default_scheduler()) != nullptr;
  LazyLinks& links = wanted.source->lazy;
  if (links.readers.size() == links.readers.capacity()) lazy_readers_of(*wanted.source);
  // A writer raises its count before it looks at this flag, so one of the two sees the other.
  links.has_readers = true;
  if (links.writers > 0) return {};

  Array copy = new_array(data.type.with(region.shape), data.type.device);
  const StoragePtr& storage = data_of(copy).storage;
  links.readers.push_back(storage);
  storage->lazy.pending = std::make_shared<LazyCopy>(std::move(wanted));
  storage->lazy.is_pending = true;
  return copy;
}

std::shared_ptr<const LazyCopy> pending_copy(const Storage& storage) {
  if (!storage.lazy.is_pending) return nullptr;
  const std::scoped_lock lock(lazy_mutex());
  return storage.lazy.pending;
}

void make_pending_copy(const StoragePtr& storage) {
  const LazyCopyLock lock;
  if (storage->lazy.pending == nullptr) return;
  push_copy(*storage->lazy.pending, storage);
  storage->lazy.pending = nullptr;
  storage->lazy.is_pending = false;
}

WriteGuard::WriteGuard(const StoragePtr& storage) : storage_(storage.get()) {
  ++storage_->lazy.writers;
  try {
    materialize(storage);
    if (!storage_->lazy.has_readers) return;
    const LazyCopyLock lock;
    std::ranges::for_each(lazy_readers_of(*storage_), materialize);
    lazy_readers_of(*storage_);
  } catch (...) {
    --storage_->lazy.writers;
    throw;
  }
}

}  // namespace sluice::detail
