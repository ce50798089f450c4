// The static memory planner: a pure function from sizes and lifetimes to offsets.
#pragma once

#include <sluice/memory.h>

#include <cstddef>
#include <vector>

namespace sluice::detail {

/// Steps are numbered in schedule order, but only `after` says what really runs before what.
struct PlanStep {
  /// Earlier steps that must finish before this one starts.
  std::vector<std::size_t> after{};
  /// For work on a side stream: its buffers are not reused for this many more steps, so that the
  /// main stream does not have to wait for it.
  std::size_t slack = 0;
};

struct PlanBuffer {
  std::size_t bytes = 0;
  /// The steps that use it, rising. The first writes it, and comes before the others.
  std::vector<std::size_t> uses{};
  /// Buffers that its first step reads and could overwrite in place, best first.
  std::vector<std::size_t> may_replace{};
};

struct PlanEdge {
  std::size_t before;
  std::size_t after;
};

struct ArenaPlan {
  std::vector<std::size_t> offsets;
  /// The further orderings that make the reuse safe. With them, two buffers overlap only if every
  /// use of one comes before every use of the other, or if one replaces the other in place.
  std::vector<PlanEdge> edges;
  MemoryPlan sizes;
};

/// Sizes are rounded up to `alignment`, a power of two.
ArenaPlan plan_arena(const std::vector<PlanStep>& steps, const std::vector<PlanBuffer>& buffers,
                     std::size_t alignment);

}  // namespace sluice::detail
