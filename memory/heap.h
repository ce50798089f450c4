// Manages malloc's heap, from which the pools and the vendors' libraries take their host memory.
#pragma once

namespace sluice::detail {

/// Gives the heap's free pages back to the system, which glibc does only at the heap's end.
void release_free_pages();

}  // namespace sluice::detail
