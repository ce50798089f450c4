#pragma once

#include <cstdint>

#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {

/// Queues a `__global__` function of one argument, in blocks of `kThreads`.
void launch_function(Stream& stream, const void* function, std::int64_t blocks, const void* argument);

}  // namespace sluice::detail::cuda
