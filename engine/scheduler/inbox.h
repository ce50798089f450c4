#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "engine/scheduler/node.h"
#include "engine/support/spin_mutex.h"

namespace sluice::detail {

/// Buffers pushed nodes while all the workers are busy. The workers admit them in batches, so the variables
/// stay in the workers' caches. Finished nodes go back the same way, so that the thread that incremented
/// their variables' reference counts also decrements them.
class Inbox {
 public:
  using Nodes = std::vector<std::unique_ptr<Node>>;
  /// Says how much may still be queued before back-pressure sets in.
  struct Room {
    std::size_t nodes = 0;
    std::size_t bytes = 0;
  };

  /// Adds the node and returns how many nodes the inbox then holds. Returns 0 if there is no room.
  std::size_t leave(std::unique_ptr<Node>& node);
  /// Moves the buffered nodes into `arrived`, which must be empty, and takes over `ended`. The inbox's
  /// capacity then becomes `room`, less what has arrived.
  void collect(Nodes& arrived, Nodes& ended, Room room);

  /// Prefetches memory that another thread last touched: the node `later`, and the uses of `sooner`.
  static void prefetch(const Node& sooner, const Node* later);

 private:
  alignas(64) SpinMutex mutex_;
  std::atomic<std::size_t> room_{0};
  std::size_t free_bytes_ = 0;
  std::size_t arrived_bytes_ = 0;
  Nodes arrived_;
  Nodes ended_;
};

}  // namespace sluice::detail
