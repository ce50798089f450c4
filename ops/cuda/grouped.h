#pragma once

#include <span>

#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

/// Queues `part(i)` for each i below `count`, in as few launches as will hold them.
template <typename Body, typename Part>
void launch_together(Stream& stream, std::size_t count, const Part& part) {
  for (std::size_t next = 0; next < count;) {
    ForEachOf<Body> all{};
    std::int64_t blocks = 0;
    for (; next < count && all.count < ForEachOf<Body>::kMostParts; ++next) {
      const ForEach<Body> program = part(next);
      if (program.items > 0) all.parts[all.count++] = {blocks, program};
      blocks += divide_up(program.items, kThreads);
    }
    if (blocks > 0) Launcher<ForEachOf<Body>>::launch(stream, blocks, all);
  }
}

/// A grouped kernel is a single `ForEach`, and can share a launch with other kernels of its class. Its
/// operator family's `.cu` file must instantiate both `ForEach<Body>` and `ForEachOf<Body>`.
template <typename Body>
class GroupedKernel : public Kernel {
 public:
  GroupedKernel() { needs_.groups = true; }

  void run(const KernelCall& call) const override {
    const ForEach<Body> alone = program(call);
    for_each(*call.stream, alone.items, alone.body);
  }

  void run_together(std::span<const KernelRun> runs) const final {
    launch_together<Body>(*runs[0].call.stream, runs.size(), [&](std::size_t i) {
      return static_cast<const GroupedKernel*>(runs[i].kernel)->program(runs[i].call);
    });
  }

 protected:
  [[nodiscard]] virtual ForEach<Body> program(const KernelCall& call) const = 0;
};

}  // namespace sluice::detail::cuda
