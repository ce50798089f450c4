// The CPU kernels share these loop helpers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "engine/scheduler/parallel.h"
#include "ops/kernel/rounding.h"
#include "ops/kernel/strided.h"

namespace sluice::detail {

/// Fewer elements than this are not worth handing to another thread.
inline constexpr std::int64_t kElementsPerTask = 8192;

/// Returns the grain size for a loop in which each iteration touches `elements` elements.
inline std::int64_t grain_for(std::int64_t elements) {
  return std::max<std::int64_t>(1, kElementsPerTask / std::max<std::int64_t>(1, elements));
}

/// Returns the load balance: the fraction of the workers' time that this many equal tasks fill.
inline double load_balance(std::int64_t tasks, std::int64_t workers) {
  return static_cast<double>(tasks) / static_cast<double>(round_up(tasks, workers));
}

/// Calls `body(scratch)` with this many bytes of the thread's stack, aligned to 64. A worker has megabytes of
/// stack, which stay in its own cache. A cheap kernel may run on any thread, but it needs little.
template <typename Body>
[[gnu::noinline]] void with_stack_scratch(std::int64_t bytes, const Body& body) {
  constexpr std::size_t kAlignmentInBits = 512;
  body(static_cast<std::byte*>(__builtin_alloca_with_align(bytes + 1, kAlignmentInBits)));
}

/// Calls `visit(step, offsets, count)` for each run along the last axis in steps [begin, end) of a walk.
template <typename Visit>
SLUICE_HOST_DEVICE void for_each_run(const StridedWalk& walk, std::int64_t begin, std::int64_t end,
                                     Visit visit) {
  if (begin >= end) return;
  const int last = walk.axes - 1;
  std::array<std::int64_t, StridedWalk::kMaxAxes> indices{};
  std::int64_t* index = indices.data();
  for (std::int64_t axis = last, rest = begin; rest > 0; rest /= walk.size[axis--])
    index[axis] = rest % walk.size[axis];
  StridedWalk::Offsets offsets = walk.at(begin);
  const auto move = [&](int axis, std::int64_t steps) {
    index[axis] += steps;
    offsets.first += steps * walk.stride[axis].first;
    offsets.second += steps * walk.stride[axis].second;
  };
  for (std::int64_t step = begin; step < end;) {
    const std::int64_t count = std::min(end - step, walk.size[last] - index[last]);
    visit(step, offsets, count);
    step += count;
    move(last, count);
    for (int axis = last; axis > 0 && index[axis] == walk.size[axis]; --axis) {
      move(axis, -walk.size[axis]);
      move(axis - 1, 1);
    }
  }
}

}  // namespace sluice::detail
