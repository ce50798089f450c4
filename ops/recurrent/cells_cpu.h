#pragma once

#include "ops/recurrent/cells.h"

namespace sluice::detail {

/// Runs a float `StepForward` or `StepBackward` for some sequences, with the best instruction set of this
/// CPU.
template <typename Step>
void run_cells(const Step& step, std::int64_t begin, std::int64_t end);

}  // namespace sluice::detail
