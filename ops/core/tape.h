// The autograd tape records how arrays were computed, eagerly or in a graph. `grad` walks it backwards.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/core/array_data.h"
#include "ops/core/op.h"

namespace sluice::detail {

struct GradientHook;

/// Holds an operand that is saved for a gradient rule. It has no edge, so the tape has no cycles.
struct SavedValue {
  Array array;
  std::uint64_t version = 0;
};

/// Records one operator call. A parameter or a graph's input is a node with no operator.
struct TapeNode {
  TapeNode();
  /// Frees a chain of any length without recursion.
  ~TapeNode();
  TapeNode(const TapeNode&) = delete;
  TapeNode& operator=(const TapeNode&) = delete;

  /// A node's sequence number is higher than that of every node that it depends on.
  const std::uint64_t sequence;
  OpPtr op;
  Where where;
  RecycledVector<TapeEdge> inputs;
  RecycledVector<TensorType> input_types;
  std::size_t output_count = 1;
  /// A gradient from here passes through float16, where it may underflow.
  bool through_float16 = false;
  /// The node depends on no parameter, only on arguments of a compiled function. Eager code would not have
  /// taped it, so it must affect nothing but a `grad` with respect to those arguments.
  bool from_arguments = false;
  /// The node is a leaf, but not a parameter.
  bool is_graph_input = false;
  /// A traced `grad` has visited the node, after which eager code would have released its saved values.
  bool is_spent = false;
  /// The node stands for work that is not differentiable, and reaching it in a backward pass is an error.
  bool blocks_gradient = false;
  /// For a parameter, this lists the `sequence` of each leaf that its last assigned values came from.
  std::vector<std::uint64_t> assigned_from;
  /// These are empty if nothing was saved, or if `grad` has released the saved values.
  RecycledVector<SavedValue> saved_inputs;
  RecycledVector<SavedValue> saved_outputs;
  /// This says, without a lock, whether `hooks` has any. See ops/autograd/hooks.h.
  std::atomic<bool> has_hooks = false;
  std::vector<std::shared_ptr<const GradientHook>> hooks;
  /// Under NaN detection, this names the public function that called the operator.
  std::shared_ptr<const std::string> call_name;
};

/// Returns the `sequence` that the next node will get.
std::uint64_t next_tape_sequence();

inline bool depends_on_parameter(const TapeEdge& edge) {
  return edge.node != nullptr && !edge.node->from_arguments;
}
/// Returns the parameters and graph inputs that the edge leads to.
std::vector<const TapeNode*> leaves_behind(const TapeEdge& edge);

/// Returns whether this thread's operators are taped. `set_taping` returns the previous setting.
bool is_taping();
bool set_taping(bool on);

class ScopedTaping {
 public:
  explicit ScopedTaping(bool on) : before_(set_taping(on)) {}
  ~ScopedTaping() { set_taping(before_); }
  ScopedTaping(const ScopedTaping&) = delete;
  ScopedTaping& operator=(const ScopedTaping&) = delete;

 private:
  bool before_;
};

/// Returns whether an operator that reads the array now would be taped.
bool carries_gradient(const Array& array);

/// Throws if the array's edge is out of date, because its data was written through another array.
void check_edge(const ArrayData& data);

/// Checks `written += operand` and similar updates. Writes into a parameter are not differentiated, so this
/// throws if the write would drop the gradient of another parameter.
void check_parameter_update(const Array& written, const Array& operand);

/// Creates the tape node for a call before it runs, or returns null if no gradient flows through the call. A
/// saved input that the call is about to overwrite, as one of `targets`, is copied first.
std::shared_ptr<TapeNode> begin_taping(const OpPtr& op, const Traits& traits, std::span<const Array> inputs,
                                       std::span<const Array> targets, Where where);
/// Points the outputs at the node, which may be null, and saves the outputs that the gradient needs.
void finish_taping(const Op& op, const Traits& traits, const std::shared_ptr<TapeNode>& node,
                   std::span<const Array> outputs, std::span<const Array> targets);

}  // namespace sluice::detail
