// These functions build a `StridedWalk` (see `strided.h`) from the operands' types.
#pragma once

#include <span>

#include "ops/core/op.h"
#include "ops/kernel/strided.h"

namespace sluice::detail {

/// Returns the layout for the result of an element-wise operator. That is the layout of the first input that
/// has the result's shape and is not row-major, or else row-major.
Layout elementwise_layout(std::span<const TensorType> inputs, const Shape& result);

/// An input of a walk. It has the layout of its type, unless it is a view.
struct WalkedInput {
  // NOLINTNEXTLINE(google-explicit-constructor)
  WalkedInput(const TensorType& stored, const Region* strided = nullptr) : type(stored), view(strided) {}

  TensorType type;
  const Region* view;
};

/// Describes one loop over a shape. The channel axis takes several if an operand is stored in blocks of
/// channels.
struct Loop {
  /// The axis counts from the end.
  int axis;
  /// A step of the loop moves this many indices along the axis.
  std::int64_t unit;
  std::int64_t size;
};

/// Returns the loops, outermost first, that visit `shape` in the memory order of `leader`. Each of the
/// operands, which broadcast to the shape, has one stride in each loop.
std::vector<Loop> loop_nest(const Shape& shape, const WalkedInput& leader,
                            std::span<const WalkedInput> operands);

std::int64_t stride_in(const Loop& loop, const WalkedInput& operand);

/// Walks the loops through one operand.
StridedWalk walk_of(std::span<const Loop> loops, const WalkedInput& operand);

/// Walks `result` in memory order, so that step i is its element i, through an input that is broadcast to it.
StridedWalk broadcast_walk(const TensorType& result, const WalkedInput& input);

/// Walks a shape in row-major order, through one operand with these strides.
StridedWalk strided_walk(const Shape& shape, const Shape& strides);

/// Describes a reduction of a row-major input. Element i of the result combines the input's elements
/// `kept.at(i).first + reduced.at(j).first`, for every step j of `reduced`.
struct ReductionWalk {
  StridedWalk kept;
  StridedWalk reduced;
};
ReductionWalk reduction_walk(const Shape& input, Slots axes, const Region* view = nullptr);

}  // namespace sluice::detail
