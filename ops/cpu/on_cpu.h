// A portable kernel is written once, as a template over `OnCpu` or `cuda::OnGpu`. Its body is a functor that
// is called for each item, or for each cell of a 2-D range, in any order. This suits operators that are
// seldom the bottleneck.
#pragma once

#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

struct OnCpu {
  static constexpr Device::Kind kKind = Device::Kind::cpu;

  /// Calls `body(item)` for each item. One call costs about as much as copying `cost` elements. With a cost
  /// of 0, the loop runs on one thread.
  template <typename Body>
  static void each(const KernelCall& /*call*/, std::int64_t items, const Body& body, std::int64_t cost = 4) {
    parallel_for(items, cost == 0 ? items : grain_for(cost), [&](std::int64_t begin, std::int64_t end) {
      const Body own = body;  // a local copy, which no store can alias
      for (std::int64_t item = begin; item < end; ++item) own(item);
    });
  }

  /// Calls `body(row, column)`.
  template <typename Body>
  static void each_cell(const KernelCall& /*call*/, std::int64_t rows, std::int64_t columns, const Body& body,
                        std::int64_t cost = 1) {
    parallel_for(rows, grain_for(columns * cost), [&](std::int64_t begin, std::int64_t end) {
      const Body own = body;
      const std::int64_t count = columns;
      for (std::int64_t row = begin; row < end; ++row) {
#pragma omp simd
        for (std::int64_t column = 0; column < count; ++column) own(row, column);
      }
    });
  }

  /// Runs a recurrence for each group. `body(group, step, lane, lanes)` takes every `lanes`-th part of a
  /// step, from `lane` on, and sees all that the group's earlier steps wrote. `cost` is that of one step.
  template <typename Body>
  static void each_in_steps(const KernelCall& /*call*/, std::int64_t groups, std::int64_t steps,
                            const Body& body, std::int64_t cost) {
    parallel_for(groups, grain_for(steps * cost), [&](std::int64_t begin, std::int64_t end) {
      const Body own = body;
      for (std::int64_t group = begin; group < end; ++group) {
        for (std::int64_t step = 0; step < steps; ++step) own(group, step, 0, 1);
      }
    });
  }

  /// Returns whether the work so far has raised the fault. The GPU version cannot tell, and carries on.
  static bool has_failed(const KernelCall& call) { return call.fault->raised != 0; }
};

}  // namespace sluice::detail
