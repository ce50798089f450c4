#pragma once

#include <string>

#include "ops/expression/fused.h"
#include "ops/expression/programs_cuda.h"

namespace sluice::detail::cuda {

/// Returns the operands of the loops, without their addresses. Loops that all operands can take as one are
/// coalesced.
FusedOperands fused_operands(const FusedLoops& loops);

struct FusedSource {
  /// The text defines `Program`. It names no size or stride, so one kernel serves all the shapes that
  /// broadcast alike.
  std::string text;
  int lanes;
};

/// With `in_packs`, a thread moves 16 bytes at a time where the shapes allow.
FusedSource fused_source(const FusedLoops& loops, const FusedOperands& operands, const KernelRequest& request,
                         bool in_packs);

}  // namespace sluice::detail::cuda
