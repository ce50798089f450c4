// One run of a plan, as the engine's nodes see it.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "graph/plan.h"
#include "graph/replay.h"

namespace sluice::detail {

/// What all the runs of a plan share.
struct SharedPlan {
  explicit SharedPlan(Plan made) : plan(std::move(made)), replays(plan.captures) {}

  const Plan plan;
  /// They are destroyed first, as they may point into the plan's kernels.
  std::vector<Replay> replays;
};

struct Arenas {
  std::deque<Block> blocks;
  std::vector<StoragePtr> side_buffers;
  /// One for each segment, which writes it. Every foreground segment reads that of the first, so a
  /// run starts only when the last has left the arenas.
  std::vector<VariablePtr> tokens;
};

/// What the nodes of one run share.
struct Run {
  std::shared_ptr<SharedPlan> shared;
  std::shared_ptr<Arenas> arenas;
  /// The externals, the results and the side buffers.
  std::vector<StoragePtr> storage;

  [[nodiscard]] void* at(const Address& address) const {
    Block& block = address.base < storage.size() ? storage[address.base]->block
                                                 : arenas->blocks[address.base - storage.size()];
    return static_cast<char*>(block.data()) + address.offset;
  }
};

std::unique_ptr<Node> make_segment_node(std::shared_ptr<const Run> run, std::size_t segment, Where where);

}  // namespace sluice::detail
