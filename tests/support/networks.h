// A small network with something of everything, for tests that compare whole runs.
#pragma once

#include <sluice/graph.h>

#include "tests/support/arrays.h"

namespace sluice::testing {

struct Training {
  DType dtype = DType::float32;
  bool eager = false;
  CompileOptions compile{};
  int steps = 6;
  /// For each step, so that the arena returns to its pool.
  bool waits = false;
  /// Gets that of the compiled step.
  MemoryPlan* plan = nullptr;
};

/// Trains it from a fixed start on the default device, with a new rate and new random masks at each step.
/// It has residual units of both orders, biases and pooling. Returns the weights and statistics.
Floats train_mixed_network(const Training& how);

}  // namespace sluice::testing
