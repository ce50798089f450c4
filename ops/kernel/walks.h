// These functions build a `StridedWalk` (see `strided.h`) from the operands' types.
#pragma once

#include <span>

#include "ops/core/op.h"
#include "ops/kernel/strided.h"

namespace sluice::detail {

/// Returns the layout for the result of an element-wise operator. That is the layout of the first input that
/// has the result's shape and is not row-major, or else row-major.
Layout elementwise_layout(std::span<const TensorType> inputs, const Shape& result);

/// Returns the layouts in which an element-wise operator reads its inputs: the result's layout for inputs of
/// the full shape, and row-major for inputs that are broadcast.
std::vector<Layout> elementwise_input_layouts(std::span<const TensorType> inputs, const TensorType& result);

/// An input of a walk. It has the layout of its type, unless it is a view.
struct WalkedInput {
  // NOLINTNEXTLINE(google-explicit-constructor)
  WalkedInput(const TensorType& stored, const Region* strided = nullptr) : type(stored), view(strided) {}

  TensorType type;
  const Region* view;
};

/// Walks `result` in memory order, so that step i is its element i, through one or two inputs that
/// are broadcast to it. The inputs may be in any layout.
StridedWalk broadcast_walk(const TensorType& result, const WalkedInput& first);
StridedWalk broadcast_walk(const TensorType& result, const WalkedInput& first, const WalkedInput& second);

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
