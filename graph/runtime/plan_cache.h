#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "engine/support/bounded_cache.h"
#include "graph/runtime/executable.h"

namespace sluice::detail {

/// Holds a plan. The cache's owner may derive from it to keep more data with the plan.
struct CachedPlan {
  explicit CachedPlan(std::string name) : key(std::move(name)) {}
  CachedPlan(const CachedPlan&) = default;
  virtual ~CachedPlan() = default;

  std::string key;
  std::shared_ptr<Executable> executable;
};
using PlanPtr = std::shared_ptr<CachedPlan>;

/// Caches the plans of a compiled function or a predictor, and the arenas that they share. It keeps 32 plans,
/// or as many more as take 128 MiB. The cache is thread-safe, and making a plan does not block threads that
/// find theirs.
class PlanCache {
 public:
  /// Returns null if there is no such plan.
  PlanPtr find(const std::string& key);
  /// Plans the program into `entry`, and caches the entry in place of any with the same key.
  void add(const PlanPtr& entry, Program program, const PassOptions& options, ResultEdges edges = {});
  /// Returns the plan that was last found or added. Throws if there is none.
  [[nodiscard]] PlanPtr latest(Where where) const;
  [[nodiscard]] std::size_t plans_made() const { return plans_made_; }

 private:
  const std::shared_ptr<SharedArenas> arenas_ = std::make_shared<SharedArenas>();
  std::atomic<std::size_t> plans_made_{0};
  mutable std::mutex mutex_;
  BoundedCache<PlanPtr> plans_{std::size_t{128} << 20U, 32};
  PlanPtr latest_;
};

}  // namespace sluice::detail
