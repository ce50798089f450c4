#pragma once

#include <vector>

#include "graph/optim/optimizer.h"
#include "graph/parallel/buckets.h"
#include "graph/parallel/route.h"
#include "graph/parallel/shards.h"

namespace sluice::detail {

/// Returns whether a slot's gradient is reduced on its own after the backward pass, as buckets hold only
/// dense float32 arrays. One float stands in for it in its bucket.
inline bool travels_alone(const OptimizerState::Slot& slot) {
  return slot.is_sparse || slot.weight.dtype() != DType::float32;
}

inline Shape shape_in_bucket(const OptimizerState::Slot& slot) {
  return travels_alone(slot) ? Shape{1} : slot.weight.shape();
}

/// Implements a data-parallel step, which overlaps the reduction of gradient buckets with the backward pass.
class DataParallelStep final : public SharedStep {
 public:
  /// Under `dist_async`, the constructor also sends the weights to the servers.
  DataParallelStep(OptimizerState& optimizer, Store store, BucketPlan plan, bool is_sharded);

  void minimize(OptimizerState& optimizer, const Objective& objective, Where where) override;
  [[nodiscard]] std::vector<nn::Buffer> residuals(const OptimizerState& optimizer) const override;
  void fetch_state(const OptimizerState& optimizer) const override;
  void publish_state(const OptimizerState& optimizer) const override;
  [[nodiscard]] std::vector<std::vector<Array>> whole_state(const OptimizerState& optimizer) const override;
  [[nodiscard]] bool is_async() const { return store_.is_async(); }

 private:
  class Pass;

  /// Sends the servers a request for a whole bucket, and returns the flat buffer with their answer.
  Array ask(Request::Verb verb, std::size_t bucket, std::vector<Array> values) const;

  Store store_;
  BucketPlan plan_;
  /// There is one route for each bucket.
  std::vector<Route> routes_;
  /// This too has an entry for each bucket, or is empty.
  std::vector<BucketShard> shards_;
  /// Maps each of the optimiser's slots to its bucket.
  std::vector<std::size_t> bucket_of_;
};

}  // namespace sluice::detail
