#pragma once

#include <span>
#include <vector>

#include "ops/core/array_data.h"

namespace sluice::detail {

/// No gradient passes through a compiled function, and a zero in its place would leave layers
/// untrained without a word. So its results are taped, with a node that refuses to be walked.
class ResultEdges {
 public:
  ResultEdges() = default;
  /// From the symbolic arrays of its trace.
  ResultEdges(std::span<const Array> arguments, std::span<const Array> results);

  /// Tapes the results of one call.
  void attach(std::span<const Array> arguments, std::span<const Array> results, Where where) const;

 private:
  /// What the taped results depend on.
  std::vector<TapeEdge> parameters_;
  std::vector<std::size_t> arguments_;
  std::vector<std::size_t> taped_results_;
};

}  // namespace sluice::detail
