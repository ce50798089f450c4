#pragma once

#include <cstddef>

#include "graph/ir/program.h"
#include "ops/core/prefetch.h"

namespace sluice::detail {

/// Prefetches the steps that follow step `index`. Call it before touching that step.
inline void prefetch_step(const Program& program, std::size_t index) {
  constexpr std::size_t kAhead = 3;
  if (index + (2 * kAhead) >= program.steps.size()) return;
  prefetch_bytes(&program.steps[index + (2 * kAhead)], sizeof(Step));
  const Step& step = program.steps[index + kAhead];
  prefetch_bytes(step.op.get());
  prefetch_bytes(step.inputs.data(), step.inputs.size() * sizeof(ValueRef));
  prefetch_bytes(step.outputs.data());
}

}  // namespace sluice::detail
