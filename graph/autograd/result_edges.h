// Where no gradient can pass through a run, returning zeros would silently leave layers untrained. The run's
// results therefore get a tape node that throws if the backward pass needs it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/ir/trace.h"

namespace sluice::detail {

/// Returns an edge to a new node over `inputs`. A `grad` that must pass through the node throws `message`.
TapeEdge barrier_edge(std::vector<TapeEdge> inputs, std::string message);

/// Provides the tape edges for the results of a graph that is traced once.
class ResultEdges {
 public:
  /// Creates an instance that gives the results no edges.
  ResultEdges() = default;
  /// `results` are the trace's symbolic arrays, and `where` is the line that compiles them.
  ResultEdges(const Trace& trace, std::span<const Array> results, Where where);

  /// Throws if an argument was computed from a parameter that an optimiser in the graph trains.
  void check(std::span<const Array> arguments) const;
  /// Records the results of one run on the tape.
  void attach(std::span<const Array> arguments, std::span<const Array> results) const;
  [[nodiscard]] TapeEdge refusal(std::vector<TapeEdge> inputs) const;

 private:
  Where where_;
  std::vector<TapeEdge> trained_;
  std::vector<std::size_t> taped_results_;
  /// The taped results depend on these arguments, and on the parameters behind an edge that all runs share.
  std::vector<std::size_t> arguments_;
  TapeEdge parameters_;
};

}  // namespace sluice::detail
