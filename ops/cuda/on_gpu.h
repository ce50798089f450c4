// Runs portable kernels on the GPU; see ops/cpu/on_cpu.h. An operator family's `.cu` file instantiates
// `ForEach<Body>` or `ForEach<Cells<Body>>` for each of its kernel bodies.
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

  static bool has_failed(const KernelCall& /*call*/) { return false; }
};

}  // namespace sluice::detail::cuda
