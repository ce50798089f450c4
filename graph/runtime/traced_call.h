// Handles one call of a compiled function, from its trace to its concrete results.
//
// A tape that a `grad` inside the call has walked shrinks to one node, which refuses to be walked again.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/ir/trace.h"
#include "graph/runtime/traced_arrays.h"

namespace sluice::detail {

/// Holds the state that a compiled function carries from call to call.
struct CallHistory {
  HostConstants constants;
  /// Keeps the last trace's memory for the next trace to reuse. It has no externals.
  Program spare;
  /// Is set once a gradient has been taken through a call. From then on, calls keep what the tape has saved.
  std::shared_ptr<std::atomic<bool>> is_differentiated = std::make_shared<std::atomic<bool>>(false);
  /// This node stands for the last call's released tape. Calls with the same parameters share it.
  std::weak_ptr<TapeNode> spent_tape;
};

class TracedCall {
 public:
  TracedCall(std::span<const Array> arguments, CallHistory& history, Where where);

  [[nodiscard]] const std::shared_ptr<Trace>& trace() const { return trace_; }

  /// Returns the arrays to call the function with, once.
  std::vector<Array> take_arguments() { return std::move(arguments_); }

  /// Ends the trace. The program's results are the symbolic arrays that are still referenced, with `returned`
  /// first. Its externals have their storage, including the random key.
  const Program& close(std::span<const Array> returned);
  /// Returns whether `deliver` will change arrays that the function's captured handles refer to.
  [[nodiscard]] bool touches_handles() const { return touches_handles_; }
  /// Gives the program's memory to the next call. The caller must be done with the program, and must still
  /// have exclusive access to the history.
  void recycle();
  /// Makes the surviving symbolic arrays concrete, using the results of the program's run.
  void deliver(std::span<const Array> results, const CompileOptions& options);

 private:
  /// Returns the live symbolic arrays that the tape has saved or, if `saved` is false, the other live arrays.
  [[nodiscard]] std::vector<ArrayDataPtr> living_arrays(bool saved) const;
  /// Returns the edge that the array will have after the call.
  [[nodiscard]] const TapeEdge& traced_edge(const Array& array) const;
  /// Clears the edges of the views whose bases have been written since, and returns the other views.
  [[nodiscard]] std::vector<View*> drop_stale_view_edges(std::span<const ArrayDataPtr> arrays) const;
  /// Removes from these arrays' tapes all that eager code would not have recorded, or would have released.
  void trim_tapes(std::span<const ArrayDataPtr> arrays);
  TapeEdge edge_for_spent_tape(std::vector<TapeEdge> inputs);
  /// Moves the arrays that will be views of a captured array's storage to `captured_`.
  void separate_captured(std::vector<ArrayDataPtr>& arrays);

  CallHistory& history_;
  Where where_;
  std::shared_ptr<Trace> trace_;
  std::vector<Array> arguments_;
  Program program_;
  std::vector<Trace::Twin> twins_;
  /// Pairs each array with the layout of its storage.
  std::vector<std::pair<ArrayDataPtr, Layout>> captured_;
  std::vector<ArrayDataPtr> deferred_;
  std::optional<PendingResults> results_;
  bool touches_handles_ = false;
};

}  // namespace sluice::detail
