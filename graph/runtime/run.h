// Describes one run of a plan, as the engine's nodes see it.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "engine/gpu/stream.h"
#include "graph/plan/plan.h"
#include "graph/runtime/arenas.h"

namespace sluice::detail {

/// Caches the CUDA graphs of one launch group. Only the GPU's submitting thread uses it.
class Replay {
 public:
  /// Queues what `work` would. The first run with a set of addresses launches normally, which loads the
  /// kernels. If those addresses recur, the work is captured as a CUDA graph, and replayed from then on.
  void run(Stream& stream, const std::vector<void*>& addresses, const std::function<void()>& work);

 private:
  struct Entry {
    std::vector<void*> addresses;
    std::unique_ptr<Capture> capture;
  };

  /// The most recently used entry comes first.
  std::list<Entry> entries_;
  /// Is set once a capture has failed, since the next capture would fail too.
  bool gave_up_ = false;
};

/// Holds the state that all the runs of a plan share.
struct SharedPlan {
  explicit SharedPlan(Plan made) : plan(std::move(made)), replays(plan.captures) {}

  const Plan plan;
  /// The replays are destroyed first, as they may point into the plan's kernels.
  std::vector<Replay> replays;
};

/// Holds the state that the nodes of one run share.
struct Run {
  std::shared_ptr<SharedPlan> shared;
  SharedArenas::Lease lease;
  /// Holds the externals, the results and the side buffers, in that order.
  std::vector<StoragePtr> storage;
  bool is_cheap = false;

  [[nodiscard]] void* at(const Address& address) const {
    Block& block = address.base < storage.size() ? storage[address.base]->block
                                                 : lease.arena(address.base - storage.size());
    return static_cast<char*>(block.data()) + address.offset;
  }
};

std::unique_ptr<Node> make_segment_node(std::shared_ptr<Run> run, std::size_t segment, Where where);

}  // namespace sluice::detail
