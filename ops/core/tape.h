// The record of how arrays were computed, which `grad` walks backwards. It serves both modes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ops/core/array_data.h"
#include "ops/core/op.h"

namespace sluice::detail {

/// An operand that a gradient rule reads. It has no edge, so the tape has no cycles.
struct SavedValue {
  Array array;
  std::uint64_t version = 0;
};

/// One operator call. A parameter or a graph's input is a node with no operator.
struct TapeNode {
  TapeNode();
  /// Frees a chain of any length without recursion.
  ~TapeNode();
  TapeNode(const TapeNode&) = delete;
  TapeNode& operator=(const TapeNode&) = delete;

  /// Higher than that of every node it depends on.
  const std::uint64_t sequence;
  OpPtr op;
  Where where;
  std::vector<TapeEdge> inputs;
  std::vector<TensorType> input_types;
  std::size_t output_count = 1;
  /// A gradient from here passes through float16, where it may underflow.
  bool through_float16 = false;
  /// Empty if nothing was saved, or if `grad` has released it.
  std::vector<SavedValue> saved_inputs;
  std::vector<SavedValue> saved_outputs;
};

/// Whether this thread's operators are taped. `set_taping` returns what it was.
bool is_taping();
bool set_taping(bool on);

/// Throws if the array's edge is out of date, because its data was written through another array.
void check_edge(const ArrayData& data);

/// Starts the node for a call, before it runs; null if no gradient flows through it. A saved input
/// that the call is about to overwrite, as one of `targets`, is copied first.
std::shared_ptr<TapeNode> begin_taping(const OpPtr& op, std::span<const Array> inputs,
                                       std::span<const Array> targets, Where where);
/// Points the outputs at the node, which may be null, and saves those that it needs.
void finish_taping(const Op& op, const std::shared_ptr<TapeNode>& node, std::span<const Array> outputs,
                   std::span<const Array> targets);

}  // namespace sluice::detail
