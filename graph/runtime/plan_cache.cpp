#include "graph/runtime/plan_cache.h"

#include <algorithm>

namespace sluice::detail {

PlanPtr PlanCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(plans_, key, &CachedPlan::key);
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return plans_.front();
}

void PlanCache::add(const PlanPtr& entry, Program program, const PassOptions& options, ResultEdges edges) {
  constexpr std::size_t kMostPlans = 32;
  entry->executable =
      std::make_shared<Executable>(make_plan(std::move(program), options), arenas_, std::move(edges));
  ++plans_made_;
  const std::scoped_lock lock(mutex_);
  plans_.remove_if([&](const PlanPtr& old) { return old->key == entry->key; });
  plans_.push_front(entry);
  if (plans_.size() <= kMostPlans) return;
  const auto arena_of = [](const PlanPtr& cached) { return cached->executable->plan().memory.arena; };
  const std::size_t dropped = arena_of(plans_.back());
  plans_.pop_back();
  if (std::ranges::all_of(plans_, [&](const PlanPtr& kept) { return arena_of(kept) < dropped; }))
    arenas_->shrink();
}

PlanPtr PlanCache::latest(Where where) const {
  const std::scoped_lock lock(mutex_);
  if (plans_.empty()) throw Error("a compiled function has no plan until it is called", where);
  return plans_.front();
}

}  // namespace sluice::detail
