#include "engine/scheduler/inbox.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace sluice::detail {
namespace {

void prefetch_for_writing(const void* memory, std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += 64) {
#ifdef __x86_64__  // the builtin would fetch it only for reading, unless the whole build asked for more
    asm("prefetchw (%0,%1)" : : "r"(memory), "r"(offset));
#else
    __builtin_prefetch(static_cast<const char*>(memory) + offset, 1);
#endif
  }
}

}  // namespace

std::size_t Inbox::leave(std::unique_ptr<Node>& node) {
  if (room_.load(std::memory_order_relaxed) == 0) return 0;
  std::unique_ptr<Node> dropped;  // destroyed after the mutex is released
  const std::scoped_lock lock(mutex_);
  const std::size_t room = room_.load(std::memory_order_relaxed);
  if (room == 0 || node->bytes > free_bytes_) return 0;
  free_bytes_ -= node->bytes;
  arrived_bytes_ += node->bytes;
  arrived_.push_back(std::move(node));
  room_.store(room - 1, std::memory_order_relaxed);
  if (!ended_.empty()) {
    dropped = std::move(ended_.back());
    ended_.pop_back();
  }
  if (ended_.size() >= 4) prefetch(*ended_.end()[-2], ended_.end()[-4].get());
  return arrived_.size();
}

void Inbox::collect(Nodes& arrived, Nodes& ended, Room room) {
  constexpr std::size_t kMostEnded = 4096;
  const std::scoped_lock lock(mutex_);
  arrived.swap(arrived_);
  room_.store(room.nodes - std::min(room.nodes, arrived.size()), std::memory_order_relaxed);
  free_bytes_ = room.bytes - std::min(room.bytes, std::exchange(arrived_bytes_, 0));
  std::ranges::move(ended, std::back_inserter(ended_));
  ended.clear();
  if (room.nodes == 0 || ended_.size() > kMostEnded) ended_.clear();
}

void Inbox::prefetch(const Node& sooner, const Node* later) {
  prefetch_for_writing(later, sizeof(Node) + sizeof(Work));
  prefetch_for_writing(sooner.uses.data(), sooner.uses.size() * sizeof(Use));
}

}  // namespace sluice::detail
