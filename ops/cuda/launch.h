// Declares what the files that nvcc compiles need from the rest of the CUDA module.
#pragma once

#include <cstdint>

#include "ops/cuda/grid.h"

struct CUstream_st;

namespace sluice::detail::cuda {

/// Returns the `cudaStream_t` behind one of the module's streams.
CUstream_st* native(Stream& stream);
/// Throws unless `status`, a `cudaError_t`, is success. `action` completes "CUDA cannot ...".
void check_runtime(int status, const char* action);

/// Queues a `__global__` function of one argument, in blocks of `kThreads`.
void launch_function(Stream& stream, const void* function, std::int64_t blocks, const void* argument);
/// Queues a cooperative launch, in which all blocks are resident at once and can wait for each other. It
/// launches fewer than `blocks` blocks if that many do not fit on the GPU.
void launch_cooperatively(Stream& stream, const void* function, std::int64_t blocks, const void* argument);

}  // namespace sluice::detail::cuda
