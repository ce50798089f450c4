// Supports exact allocations, for memory checkers. See docs/gpu-report.md.
#pragma once

namespace sluice::detail {

/// Returns whether `SLUICE_EXACT_ALLOCATIONS` was set to anything but 0 at the first call. Pools then neither
/// round up nor cache, and each value and workspace of a plan is a separate allocation.
bool allocates_exactly();

}  // namespace sluice::detail
