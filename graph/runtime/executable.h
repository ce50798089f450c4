#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/autograd/result_edges.h"
#include "graph/runtime/run.h"

namespace sluice::detail {

/// Pushes runs of a plan to the default engine. Any number of threads may call it.
class Executable {
 public:
  explicit Executable(Plan plan, std::shared_ptr<SharedArenas> arenas = std::make_shared<SharedArenas>(),
                      ResultEdges edges = {});

  /// The arguments must be concrete, and have the planned types but for their layouts.
  std::vector<Array> run(std::span<const Array> arguments, Where where);
  /// Queues a run on this storage, which has an entry for each of the plan's externals. It checks nothing,
  /// and leaves version counters and the tape alone.
  std::vector<Array> launch(std::vector<StoragePtr> externals, Where where);
  /// If NaN detection has watched the plan, this takes its finding off the results of `launch`, waits for it,
  /// and throws if the run made a NaN.
  void check_for_nans(std::vector<Array>& results) const;
  [[nodiscard]] const Plan& plan() const { return *plan_; }

 private:
  void check_arguments(std::span<const Array> arguments) const;

  std::shared_ptr<SharedPlan> shared_;
  const Plan* plan_;
  ResultEdges edges_;
  std::vector<const External*> arguments_;
  std::unordered_map<const Storage*, const External*> captured_;
  /// Holds, for each result, a GPU that touches it, or else the CPU.
  std::vector<Device> result_users_;

  std::shared_ptr<SharedArenas> arenas_;
  std::once_flag keeping_;
  /// Keeps the side buffers alive, since CUDA graphs hold their addresses and the pool would shuffle them.
  std::vector<StoragePtr> kept_side_buffers_;
};

}  // namespace sluice::detail
