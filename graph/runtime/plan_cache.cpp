#include "graph/runtime/plan_cache.h"

#include <algorithm>
#include <unordered_set>

namespace sluice::detail {
namespace {

/// Estimates the memory that a plan keeps alive beyond what the one before it does.
std::size_t footprint_of(const Plan& plan, const PlanPtr& before) {
  std::unordered_set<const void*> counted;
  if (before != nullptr) {
    const Program& other = before->executable->plan().program;
    for (const External& external : other.externals) counted.insert(external.storage.get());
    for (const Step& step : other.steps) counted.insert(step.kernel.get());
  }
  constexpr std::size_t kBytesOfStep = 1024;
  const Program& program = plan.program;
  std::size_t bytes = (program.steps.size() * kBytesOfStep) +
                      (program.values.size() * (sizeof(TensorType) + sizeof(Address)));
  for (const External& external : program.externals) {
    if (external.storage != nullptr && counted.insert(external.storage.get()).second)
      bytes += external.storage->block.bytes();
  }
  for (const Step& step : program.steps) {
    if (step.kernel != nullptr && counted.insert(step.kernel.get()).second) bytes += step.kernel->footprint();
  }
  return bytes;
}

std::size_t arena_of(const PlanPtr& cached) { return cached->executable->plan().memory.arena; }

}  // namespace

PlanPtr PlanCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  // Comparing a key is several times as fast as hashing it.
  if (latest_ != nullptr && latest_->key == key) return latest_;
  const PlanPtr* found = plans_.find(key);
  return found == nullptr ? nullptr : latest_ = *found;
}

void PlanCache::add(const PlanPtr& entry, Program program, const PassOptions& options, ResultEdges edges) {
  entry->executable =
      std::make_shared<Executable>(make_plan(std::move(program), options), arenas_, std::move(edges));
  ++plans_made_;
  const std::scoped_lock lock(mutex_);
  // All plans share what the first one holds, such as a model's weights.
  const std::size_t bytes = latest_ == nullptr ? 0 : footprint_of(entry->executable->plan(), latest_);
  const std::vector<PlanPtr> evicted = plans_.insert(entry->key, entry, bytes + (2 * entry->key.size()));
  latest_ = entry;
  if (evicted.empty()) return;
  std::size_t largest = 0;
  plans_.for_each([&](const PlanPtr& kept) { largest = std::max(largest, arena_of(kept)); });
  if (arena_of(std::ranges::max(evicted, {}, arena_of)) > largest) arenas_->shrink();
}

PlanPtr PlanCache::latest(Where where) const {
  const std::scoped_lock lock(mutex_);
  if (latest_ == nullptr) throw Error("a compiled function has no plan until it is called", where);
  return latest_;
}

}  // namespace sluice::detail
