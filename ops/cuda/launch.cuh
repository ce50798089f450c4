// Runs the programs of `grid.h` on a GPU. This is all of the code that only nvcc can compile.
#pragma once

#include "ops/cuda/grid.h"
#include "ops/cuda/launch.h"

namespace sluice::detail::cuda {

struct CudaBlock {
  std::int64_t index;
  bool started = false;  // known at compile time, so a program of one step has no barrier

  template <typename Step>
  __device__ __forceinline__ void each(const Step& step) {
    if (started) __syncthreads();
    started = true;
    step(static_cast<int>(threadIdx.x));
  }
};

// Without __grid_constant__, a program that indexes an array of its own is copied for each thread.
template <typename Program>
__global__ void __launch_bounds__(kThreads) run_program(const __grid_constant__ Program program) {
  __shared__ typename Program::Shared shared;
  CudaBlock block{.index = blockIdx.x};
  program.run(block, shared);
}

template <typename Program>
void Launcher<Program>::launch(Stream& stream, std::int64_t blocks, const Program& program) {
  launch_function(stream, reinterpret_cast<const void*>(&run_program<Program>), blocks, &program);
}

}  // namespace sluice::detail::cuda
