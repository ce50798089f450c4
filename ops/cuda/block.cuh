// Runs the programs of `grid.h` on a GPU. This is all of Sluice's code that uses CUDA's built-in functions;
// the tests also run it on the CPU, with a fiber for each thread.
#pragma once

#include <cstring>

#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#include <cooperative_groups.h>
#endif

#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {

/// Returns the value held by the thread that is `distance` lanes higher in the warp.
template <typename Value>
__device__ __forceinline__ Value shuffle_down(Value value, int distance) {
  static_assert(sizeof(Value) % sizeof(int) == 0);
  Fixed<int, sizeof(Value) / sizeof(int)> words;
  memcpy(&words, &value, sizeof value);
  for (int& word : words.items) word = __shfl_down_sync(~0U, word, distance);
  memcpy(&value, &words, sizeof value);
  return value;
}

template <typename T>
struct InRegisters {
  T own;

  __device__ __forceinline__ T& operator[](int /*thread*/) { return own; }
};

struct CudaBlock {
  std::int64_t index;
  int stage = 0;
  bool started = false;  // known at compile time, so a program of one step has no barrier

  template <typename T>
  __device__ __forceinline__ InRegisters<T> local() const {
    return {};
  }

  template <typename Step>
  __device__ __forceinline__ void each(const Step& step) {
    if (started) __syncthreads();
    started = true;
    step(static_cast<int>(threadIdx.x));
  }

  template <typename Make, typename Merge, typename Use>
  __device__ __forceinline__ void each_merging(int count, int spacing, const Make& make, const Merge& merge,
                                               const Use& use) {
    each([&](int thread) {
      auto value = make(thread);
      for (int half = count / 2; half > 0; half /= 2)
        value = merge(thread, half, value, shuffle_down(value, half * spacing));
      use(thread, value);
    });
  }
};

// Without __grid_constant__, a program that indexes an array of its own is copied for each thread.
template <typename Program>
__global__ void __launch_bounds__(kThreads) run_program(const __grid_constant__ Program program) {
  __shared__ typename Program::Shared shared;
  CudaBlock block{.index = blockIdx.x};
  program.run(block, shared);
}

#ifndef __CUDACC_RTC__
/// A grid-wide barrier needs every block to be resident at once, so the grid may have fewer blocks than the
/// program. Two blocks must fit on a multiprocessor, to keep enough loads in flight.
template <Staged Program>
__global__ void __launch_bounds__(kThreads, 2) run_stages(const __grid_constant__ Program program) {
  __shared__ typename Program::Shared shared;
  for (int stage = 0; stage < program.stages; ++stage) {
    if (stage > 0) cooperative_groups::this_grid().sync();
    for (std::int64_t index = blockIdx.x; index < program.blocks; index += gridDim.x) {
      CudaBlock block{.index = index, .stage = stage, .started = true};
      program.run(block, shared);
    }
  }
}
#endif

}  // namespace sluice::detail::cuda
