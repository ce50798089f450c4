// A plan is a program with its memory laid out and its steps grouped into engine nodes.
#pragma once

#include <sluice/graph.h>

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

/// Locates a value or a workspace. `base` indexes a run's externals, then its results, then its side buffers,
/// then its arenas.
struct Address {
  static constexpr std::size_t kUnplaced = SIZE_MAX;

  std::size_t base = kUnplaced;
  std::size_t offset = 0;
};

/// Describes the allocation for an arena or a side buffer.
struct BlockSize {
  Device device;
  /// For pinned host memory, this is a GPU that copies to or from it. Otherwise it equals `device`.
  Device user;
  std::size_t bytes;
};

/// Covers the consecutive steps that one call queues: a single step, or several that share a launch.
struct Launch {
  std::size_t begin;
  std::size_t end;
  /// This is 0 for the node's own stream, and otherwise one more than the index of a branch of it.
  std::size_t stream = 0;
  /// Lists the launches of other streams that it must wait for, by their indices within the group.
  std::vector<std::size_t> waits{};
  bool is_awaited = false;
};

/// Groups launches. The branches start after what precedes the group, and the main stream waits for them at
/// its end.
struct LaunchGroup {
  std::vector<Launch> launches{};
  /// If the group may be captured as a CUDA graph, this is its index among the plan's capturable groups.
  std::optional<std::size_t> capture{};
  /// For a capturable group, this lists the bases whose addresses the CUDA graph would hold.
  std::vector<std::size_t> bases{};
};

/// Covers consecutive steps on one stream, which run as one engine node. The first segment may have no steps.
struct Segment {
  struct BaseUse {
    std::size_t base;
    Access access;
  };

  std::size_t begin;
  std::size_t end;
  Device device;
  StreamRole role;
  /// A background segment touches no arena, so the next run need not wait for it.
  bool background;
  int priority;
  /// The channel is set if the segment communicates, in which case the segment is one step.
  std::shared_ptr<Channel> channel;
  /// Lists the externals, results and side buffers that the segment touches.
  std::vector<BaseUse> uses{};
  /// Lists the earlier segments that it must follow, to share the arenas safely or to see their failure.
  std::vector<std::size_t> after{};
  std::vector<LaunchGroup> launch_groups{};
};

struct Plan {
  Program program;
  /// Holds the address of each value.
  std::vector<Address> values;
  /// Holds the address of each step's workspace.
  std::vector<Address> workspaces;
  /// Side buffers hold what background steps touch, and each has its own engine variable.
  std::vector<BlockSize> side_buffers;
  std::vector<BlockSize> arenas;
  std::vector<Segment> segments;
  /// Indexes the first segment that may touch an arena.
  std::size_t first_foreground = 0;
  /// Counts the launch groups that may be captured as CUDA graphs.
  std::size_t captures = 0;
  /// The plan is so small that the caller finishes it sooner than a worker could, once these kernels have
  /// proved quick.
  bool is_cheap = false;
  std::vector<const Kernel*> of_unknown_cost;
  /// These sizes are summed over the devices.
  MemoryPlan memory;

  [[nodiscard]] std::size_t first_result() const { return program.externals.size(); }
  [[nodiscard]] std::size_t first_side_buffer() const { return first_result() + program.results.size(); }
  [[nodiscard]] std::size_t first_arena() const { return first_side_buffer() + side_buffers.size(); }
};

/// Groups the steps into `plan.segments`.
void form_segments(Plan& plan, const Dataflow& flow, bool merge_nodes);

/// Gives a side buffer to each unplaced value that a background step touches. Steps work in place where they
/// can, and the arrays of a flat buffer are produced directly at their offsets in it.
void place_side_buffers(Plan& plan, const Dataflow& flow);

/// Returns whether two adjacent steps can share a launch, provided that their memory does not overlap.
bool can_share_launch(const Step& first, const Step& second);

/// Returns whether a step of the segment runs on the weight gradients' stream, the first branch.
bool runs_on_branch_stream(const Segment& segment, const Step& step);

/// Fills each segment's `launch_groups`, once everything has its address.
void form_launches(Plan& plan, bool replay);

/// Gives every value and workspace of a finished program its address, and groups the steps into segments.
/// The arenas may grow by `allowance` bytes, so that lanes need not wait for each other's memory.
Plan place_in_memory(Program program, bool merge_nodes, std::size_t allowance = 0);

class FrozenWeights;

struct PassOptions {
  CompileOptions compile{};
  /// A predictor sets this. The captured arrays are then constants, which are folded and packed.
  FrozenWeights* frozen = nullptr;
  /// If set, it runs on the fused program, to observe or to quantise its activations.
  std::function<void(Program&)> quantize{};
  /// The work of constant folding is attributed to this source line.
  Where where{};
};

/// Runs the passes of graph/passes/pipeline.cpp on a recorded program, and plans it.
Plan make_plan(Program program, const PassOptions& options);

std::string dump(const Plan& plan, DumpFormat format);

}  // namespace sluice::detail
