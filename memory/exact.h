// Supports exact allocations, for memory checkers. See docs/checking.md.
//
// Blocks are freed rather than cached, and on a GPU each free waits for the device. The kernels, their order
// and what `memory_plan` reports stay the same, but a step holds all its values at once, whatever its budget.
#pragma once

namespace sluice::detail {

/// Returns whether `SLUICE_EXACT_ALLOCATIONS` was set to anything but 0 at the first call. Pools then neither
/// round up nor cache, and each value and workspace of a plan is a separate allocation.
bool allocates_exactly();

}  // namespace sluice::detail
