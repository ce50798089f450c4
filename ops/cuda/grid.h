// Sluice's own GPU code is written as programs, which are plain structs that say what one thread block does.
// They use no CUDA names, so the tests run the same code on the CPU.
//
//     struct Program {
//       struct Shared { ... };  // the block's shared memory, uninitialised
//       template <typename Block>
//       SLUICE_HOST_DEVICE void run(Block& block, Shared& shared) const;
//     };
//
// `block.index` is the block's index. `block.each(step)` calls `step(thread)` on all of the block's threads,
// once they have all finished the previous step. A program touches memory only inside its steps.
// `block.template local<T>()` returns a zeroed `T` for each thread, which lasts from step to step. Thread t
// may touch only its element t.
//
// `block.each_merging(count, spacing, make, merge, use)` is a step in which each warp reduces values by
// shuffles. A thread starts with `make(thread)`. For each `half` from `count / 2` down to 1, its value
// becomes `merge(thread, half, own, other)`, where `other` is the value of the thread `half * spacing` lanes
// higher in the warp, or its own if there is none. The thread ends with `use(thread, value)`.
//
// Most programs are a function of one item, or a reduction (fold.h). These rules hold across the GPU's
// kernels:
//
// - A kernel plans when it is made, and after that only queues work. The exception is a copy from host memory
//   that is not pinned, which CUDA may finish before it returns.
// - Element-wise code never contracts a product and a sum, so a recomputed value has the same bits. Batch
//   norm keeps squared deviations about the mean, so a large mean does not spoil its variance.
// - A fused ReLU, with a convolution's bias, is one launch of ours after the library's, whose own ReLU is not
//   promised to keep a NaN.
// - Convolutions read channels-last images and weights, and the kernels between them keep that layout. A
//   compiled step converts many weights in one launch, and the updates read each gradient as cuDNN wrote it.
//   The float32 master weights stay row-major, so that a reshape or a DLPack view of a parameter shares its
//   memory.
// - cuDNN runs LSTMs and GRUs, except with lengths, beyond 65,535 steps, in types other than float32 and in
//   deterministic mode, where cuBLASLt and our cells take over. If it has no kernel for an attention, Sluice
//   warns once and takes its own.
// - Layer norm and RMS norm do the residual sum before them, and the gradients of biases and scales share
//   launches. `linear_cross_entropy` pads the classes to a multiple of 64 for the tensor cores, and keeps the
//   logits in 16 bits.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"
#include "ops/kernel/rounding.h"

// A loop that indexes a thread's local array must be unrolled, or the array spills out of registers.
#ifdef __CUDA_ARCH__
#define SLUICE_UNROLL _Pragma("unroll")
#else
#define SLUICE_UNROLL
#endif

namespace sluice::detail {
class Stream;
}  // namespace sluice::detail

namespace sluice::detail::cuda {

/// Every block has this many threads.
inline constexpr int kThreads = 256;
inline constexpr int kWarp = 32;

/// A staged program runs all its `blocks` once for each of its `stages`, in one launch. `block.stage` is the
/// stage's index. A grid-wide barrier separates the stages, and shared memory does not outlast a stage.
template <typename Program>
concept Staged = requires(Program program) { program.stages + program.blocks; };

/// Stands in for `std::array` in device code.
template <typename T, int Size>
struct Fixed {
  T items[Size];

  SLUICE_HOST_DEVICE T& operator[](int index) { return items[index]; }
  SLUICE_HOST_DEVICE const T& operator[](int index) const { return items[index]; }
};

/// Queues a program on a stream. `launch.cuh` defines `launch`, and each operator family's `.cu` file
/// instantiates it for that family's programs, so that nvcc compiles nothing else.
template <typename Program>
struct Launcher {
  static void launch(Stream& stream, std::int64_t blocks, const Program& program);
};

/// This program gives each item one thread, which calls `body(item)`.
template <typename Body>
struct ForEach {
  struct Shared {};

  std::int64_t items;
  Body body;

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& /*shared*/) const {
    block.each([&](int thread) {
      const std::int64_t item = (block.index * kThreads) + thread;
      if (item < items) body(item);
    });
  }
};

/// Calls `body` for every `stride`-th item.
template <typename Body>
struct Strided {
  std::int64_t stride;
  Body body;

  SLUICE_HOST_DEVICE void operator()(std::int64_t sample) const { body(sample * stride); }
};

/// A program may hold at most this many bytes. CUDA's limit on kernel parameters is about twice as large.
inline constexpr int kMostProgramBytes = 16384;

/// Runs several programs in one launch, each on blocks of its own. A staged one may have only one stage.
template <typename Program>
struct Together {
  using Shared = typename Program::Shared;
  struct Part {
    std::int64_t first_block;
    Program program;
  };
  static constexpr int kMostParts = (kMostProgramBytes / sizeof(Part)) - 1;

  int count;
  Fixed<Part, kMostParts> parts;

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& shared) const {
    int first = 0;
    for (int end = count; end - first > 1;) {
      const int middle = (first + end) / 2;
      (parts[middle].first_block <= block.index ? first : end) = middle;
    }
    Block own = block;
    own.index -= parts[first].first_block;
    parts[first].program.run(own, shared);
  }
};

/// Queues `body(item)` for each item. With no items it queues nothing, as CUDA rejects an empty grid.
template <typename Body>
void for_each(Stream& stream, std::int64_t items, const Body& body) {
  if (items > 0) Launcher<ForEach<Body>>::launch(stream, divide_up(items, kThreads), {items, body});
}

}  // namespace sluice::detail::cuda
