// The static memory planner is a pure function from buffer sizes and lifetimes to offsets.
//
// It packs greedily in up to three orders, and keeps the best. Preferring places that need no new edge
// compares every two buffers, so a plan of more than 4,096 goes without that. The search for the lowest gap
// has an allowance of work for each buffer, so that planning a long recurrence stays linear. Past that, it
// looks only at the bottom, near the last gap and at the top.
#pragma once

#include <sluice/memory.h>

#include <cstddef>
#include <vector>

namespace sluice::detail {

/// Steps are numbered in schedule order, but only `after` says what really runs before what.
struct PlanStep {
  /// Lists the earlier steps that must finish before this step starts.
  std::vector<std::size_t> after{};
  /// The step's buffers are not reused for this many more steps, so that the main stream does not have to
  /// wait for work on a side stream.
  std::size_t slack = 0;
};

struct PlanBuffer {
  std::size_t bytes = 0;
  /// Lists the steps that use the buffer, in rising order. The first writes it, and precedes the others.
  std::vector<std::size_t> uses{};
  /// Lists, best first, the buffers that the first step reads and could overwrite in place.
  std::vector<std::size_t> may_replace{};
};

struct PlanEdge {
  std::size_t before;
  std::size_t after;
};

struct ArenaPlan {
  std::vector<std::size_t> offsets;
  /// These extra dependencies make the reuse safe. With them, two buffers overlap only if every use of one
  /// comes before every use of the other, or if one replaces the other in place.
  std::vector<PlanEdge> edges;
  MemoryPlan sizes;
};

/// Assigns each buffer an offset in one arena. Sizes are rounded up to `alignment`, a power of two. The arena
/// may grow by `allowance` bytes if that avoids edges.
ArenaPlan plan_arena(const std::vector<PlanStep>& steps, const std::vector<PlanBuffer>& buffers,
                     std::size_t alignment, std::size_t allowance = 0);

}  // namespace sluice::detail
