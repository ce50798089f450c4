#include "ops/kernel/walks.h"

#include <algorithm>
#include <array>

namespace sluice::detail {
namespace {

using std::int64_t;

/// Appends an innermost axis, coalescing it with the previous axis if both operands' strides allow.
void append_axis(StridedWalk& walk, int64_t size, StridedWalk::Offsets stride) {
  if (size == 1) return;
  const int last = walk.axes - 1;
  const bool merges = last >= 0 && walk.stride[last].first == stride.first * size &&
                      walk.stride[last].second == stride.second * size;
  if (!merges) walk.size[walk.axes++] = 1;
  walk.size[walk.axes - 1] *= size;
  walk.stride[walk.axes - 1] = stride;
}

StridedWalk with_an_axis(StridedWalk walk) {
  if (walk.axes == 0) walk.size[walk.axes++] = 1;
  return walk;
}

constexpr int kChannelAxis = -3;

int64_t block_of(const TensorType& type) {
  return type.layout == Layout::row_major ? 1 : channel_geometry(type).block;
}

/// Returns the stride in `type`'s memory for a step of `unit` on `axis`, which counts from the end.
int64_t stride_of(const TensorType& type, int axis, int64_t unit) {
  if (-axis > type.shape.rank() || type.shape[axis] == 1) return 0;
  const int64_t block = block_of(type);
  if (axis == kChannelAxis && unit < block) return unit;
  int64_t stride = axis > kChannelAxis ? block : unit;
  for (int inner = axis + 1; inner < 0; ++inner) stride *= type.shape[inner];
  return stride;
}

int64_t stride_of(const WalkedInput& input, int axis, int64_t unit) {
  if (input.view == nullptr) return stride_of(input.type, axis, unit);
  return -axis > input.type.shape.rank() || input.type.shape[axis] == 1 ? 0
                                                                        : input.view->strides[axis] * unit;
}

}  // namespace

Layout elementwise_layout(std::span<const TensorType> inputs, const Shape& result) {
  for (const TensorType& input : inputs) {
    if (input.layout != Layout::row_major && input.shape == result) return input.layout;
  }
  return Layout::row_major;
}

std::vector<Loop> loop_nest(const Shape& shape, const WalkedInput& leader,
                            std::span<const WalkedInput> operands) {
  std::vector<Loop> loops;
  loops.reserve(shape.rank() + 2);
  for (int axis = -shape.rank(); axis < 0; ++axis) {
    for (int64_t covered = shape[axis]; covered != 1;) {
      int64_t unit = 1;
      for (const WalkedInput& operand : axis == kChannelAxis ? operands : operands.first(0)) {
        if (const int64_t block = block_of(operand.type); block < covered) unit = std::max(unit, block);
      }
      loops.push_back({.axis = axis, .unit = unit, .size = covered / unit});
      covered = unit;
    }
  }
  const auto order = [&](const Loop& loop) {
    const int64_t stride = std::abs(stride_in(loop, leader));
    return stride == 0 ? INT64_MAX : stride;
  };
  if (!std::ranges::is_sorted(loops, std::greater(), order))
    std::ranges::stable_sort(loops, std::greater(), order);
  return loops;
}

int64_t stride_in(const Loop& loop, const WalkedInput& operand) {
  return stride_of(operand, loop.axis, loop.unit);
}

StridedWalk walk_of(std::span<const Loop> loops, const WalkedInput& operand) {
  StridedWalk walk;
  for (const Loop& loop : loops) append_axis(walk, loop.size, {stride_in(loop, operand), 0});
  return with_an_axis(walk);
}

StridedWalk broadcast_walk(const TensorType& result, const WalkedInput& input) {
  const std::array<WalkedInput, 2> operands{result, input};
  return walk_of(loop_nest(result.shape, result, operands), input);
}

StridedWalk strided_walk(const Shape& shape, const Shape& strides) {
  StridedWalk walk;
  for (int axis = 0; axis < shape.rank(); ++axis) append_axis(walk, shape[axis], {strides[axis], 0});
  return with_an_axis(walk);
}

ReductionWalk reduction_walk(const Shape& input, Slots axes, const Region* view) {
  const Shape strides = view != nullptr ? view->strides : Region(input).strides;
  ReductionWalk walk;
  std::vector<int> reduced;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (contains(axes, static_cast<std::size_t>(axis))) {
      reduced.push_back(axis);
    } else {
      append_axis(walk.kept, input[axis], {strides[axis], 0});
    }
  }
  // The terms of a transposed view are taken in the order of its memory.
  if (view != nullptr)
    std::ranges::stable_sort(reduced, std::greater(), [&](int axis) { return std::abs(strides[axis]); });
  for (const int axis : reduced) append_axis(walk.reduced, input[axis], {strides[axis], 0});
  return {.kept = with_an_axis(walk.kept), .reduced = with_an_axis(walk.reduced)};
}

}  // namespace sluice::detail
