// Runs portable kernels on the GPU; see ops/cpu/on_cpu.h. An operator family's `.cu` file instantiates
// `ForEach<Body>`, `ForEach<Cells<Body>>` or `InSteps<Body>` for each of its kernel bodies.
#pragma once

#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

template <typename Body>
struct Cells {
  std::int64_t columns;
  Body body;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const { body(item / columns, item % columns); }
};

/// This program gives each group a block, whose threads meet at a barrier after each step.
template <typename Body>
struct InSteps {
  struct Shared {};

  std::int64_t steps;
  Body body;

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& /*shared*/) const {
    for (std::int64_t step = 0; step < steps; ++step)
      block.each([&](int thread) { body(block.index, step, thread, kThreads); });
  }
};

struct OnGpu {
  static constexpr Device::Kind kKind = Device::Kind::gpu;

  template <typename Body>
  static void each(const KernelCall& call, std::int64_t items, const Body& body, std::int64_t /*cost*/ = 0) {
    for_each(*call.stream, items, body);
  }

  template <typename Body>
  static void each_cell(const KernelCall& call, std::int64_t rows, std::int64_t columns, const Body& body,
                        std::int64_t /*cost*/ = 0) {
    each(call, rows * columns, Cells<Body>{columns, body});
  }

  template <typename Body>
  static void each_in_steps(const KernelCall& call, std::int64_t groups, std::int64_t steps, const Body& body,
                            std::int64_t /*cost*/) {
    if (groups > 0) Launcher<InSteps<Body>>::launch(*call.stream, groups, {steps, body});
  }

  static bool has_failed(const KernelCall& /*call*/) { return false; }
};

}  // namespace sluice::detail::cuda
