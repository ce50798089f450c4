#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "engine/scheduler/node.h"
#include "memory/pool.h"

namespace sluice::detail {

/// Holds a block from a pool. It is allocated at first use, so work that is only queued holds no memory.
class Block {
 public:
  Block(BlockPool& pool, std::size_t bytes) : pool_(&pool), bytes_(bytes) {}
  ~Block() { discard(); }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// The first call allocates, so it needs exclusive access to the block, as a writer has.
  void* data() {
    if (memory_ == nullptr && bytes_ > 0) memory_ = pool_->allocate(bytes_);
    return memory_;
  }
  /// Gives the memory back. Nothing may be using it.
  void discard() {
    if (memory_ != nullptr && lender_ == nullptr) pool_->release(std::exchange(memory_, nullptr), bytes_);
  }
  /// Makes a block that is still unused alias memory that `lender` keeps alive.
  void borrow(void* memory, std::shared_ptr<void> lender) {
    memory_ = memory;
    lender_ = std::move(lender);
  }

 private:
  BlockPool* pool_;
  std::size_t bytes_;
  void* memory_ = nullptr;
  std::shared_ptr<void> lender_;
};

/// Counts the in-place writes that have been pushed, across all views of the data.
struct Versions {
  std::atomic<std::uint64_t> current{0};
  /// Holds the value of `current` after the last write that was differentiated.
  std::atomic<std::uint64_t> differentiated{0};
  /// Holds the value of `current` after the last write that depends on a compiled function's arguments but on
  /// no parameter. It is 0 outside that function.
  std::atomic<std::uint64_t> from_arguments{0};
};

struct LazyCopy;
struct Storage;

/// Ties storage to the lazy copies of ops/core/lazy_copy.h, whose mutex guards what is not atomic here.
struct LazyLinks {
  /// This storage is a copy that has not been made yet, and `pending` says of what.
  std::atomic<bool> is_pending{false};
  std::atomic<bool> has_readers{false};
  /// The number of threads that are about to queue a write, or one more for good if memory is shared with
  /// another library. Meanwhile, copies of it are made at once.
  std::atomic<int> writers{0};
  std::shared_ptr<LazyCopy> pending;
  /// The pending copies of this storage.
  std::vector<std::weak_ptr<Storage>> readers;
};

/// Pairs memory with the variable that orders the nodes which use it. Nodes hold it until they finish.
struct Storage {
  Storage(BlockPool& pool, std::size_t bytes, VariablePtr guard)
      : block(pool, bytes), variable(std::move(guard)) {}

  /// Returns the size to the first two nodes that ask, which count it towards the engine's byte limit. They
  /// are the producer and the first reader, so a result still counts while it waits for a slow reader.
  std::size_t charge() {
    return charges_left_.load() > 0 && charges_left_.fetch_sub(1) > 0 ? block.bytes() : 0;
  }

  Block block;
  const VariablePtr variable;
  Versions versions;
  LazyLinks lazy;

 private:
  std::atomic<int> charges_left_{2};
};
using StoragePtr = std::shared_ptr<Storage>;

}  // namespace sluice::detail
