#include "graph/runtime/arenas.h"

#include <algorithm>

#include "engine/scheduler/scheduler.h"
#include "memory/exact.h"

namespace sluice::detail {
namespace {

BlockPool& pool_for(const BlockSize& block) {
  return block.device == block.user ? pool_of(block.device) : pinned_pool(block.user);
}

}  // namespace

void SharedArenas::Lease::allocate(const Plan& plan) {
  for (std::size_t i = 0; i < arenas_.size(); ++i) {
    try {
      arenas_[i]->data();
    } catch (const Error&) {
      owner_->shrink();
      const BlockSize& needed = plan.arenas[i];
      if (arenas_[i]->bytes() == needed.bytes) throw;
      arenas_[i] = std::make_shared<Block>(pool_for(needed), needed.bytes);
      arenas_[i]->data();
    }
  }
}

bool SharedArenas::Lease::side_buffers_last() const { return slot_->side_buffers == owner_->lasting_; }

const VariablePtr& SharedArenas::Lease::token(const Plan& plan, std::size_t segment) const {
  if (segment == plan.first_foreground) return slot_->turn;
  while (slot_->tokens.size() <= segment) slot_->tokens.push_back(default_scheduler().new_variable());
  return slot_->tokens[segment];
}

SharedArenas::Lease SharedArenas::lease(const Plan& plan) {
  Lease lease;
  lease.owner_ = shared_from_this();
  const std::scoped_lock lock(mutex_);
  lease.slot_ = slot_of_this_thread();
  lease_arenas(plan, lease);
  lease_side_buffers(plan, lease);
  return lease;
}

void SharedArenas::shrink() {
  const std::scoped_lock lock(mutex_);
  largest_.clear();
  for (const auto& [thread, held] : slots_) {
    if (const std::shared_ptr<ThreadSlot> slot = held.lock()) slot->arenas.clear();
  }
}

std::shared_ptr<SharedArenas::ThreadSlot> SharedArenas::slot_of_this_thread() {
  if (std::shared_ptr<ThreadSlot> in_use = slots_[std::this_thread::get_id()].lock()) return in_use;
  std::erase_if(slots_, [](const auto& entry) { return entry.second.expired(); });
  auto slot = std::make_shared<ThreadSlot>(
      ThreadSlot{.side_buffers = slots_.empty() ? lasting_ : std::make_shared<SideBuffers>(),
                 .turn = default_scheduler().new_variable()});
  slots_[std::this_thread::get_id()] = slot;
  return slot;
}

void SharedArenas::lease_arenas(const Plan& plan, Lease& lease) {
  for (auto needed = plan.arenas.begin(); needed != plan.arenas.end(); ++needed) {
    BlockPool& pool = pool_for(*needed);
    if (allocates_exactly()) {
      lease.arenas_.push_back(std::make_shared<Block>(pool, needed->bytes));
      continue;
    }
    const ArenaKey key(&pool, std::count_if(plan.arenas.begin(), needed, [&](const BlockSize& earlier) {
      return &pool_for(earlier) == &pool;
    }));
    std::size_t& largest = largest_[key];
    largest = std::max(largest, needed->bytes);
    // Runs that are queued keep the smaller block, until they have finished.
    std::shared_ptr<Block>& block = lease.slot_->arenas[key];
    if (block == nullptr || block->bytes() < needed->bytes) block = std::make_shared<Block>(pool, largest);
    lease.arenas_.push_back(block);
  }
}

void SharedArenas::lease_side_buffers(const Plan& plan, Lease& lease) {
  SideBuffers& known = *lease.slot_->side_buffers;
  std::map<std::pair<BlockPool*, std::size_t>, std::size_t> taken;
  for (const BlockSize& needed : plan.side_buffers) {
    BlockPool& pool = pool_for(needed);
    std::weak_ptr<Storage>& held = known[{&pool, needed.bytes, taken[{&pool, needed.bytes}]++}];
    StoragePtr& storage = lease.side_buffers_.emplace_back(held.lock());
    if (storage == nullptr) {
      held = storage = std::make_shared<Storage>(pool, needed.bytes, default_scheduler().new_variable());
    }
  }
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace sluice::detail
