#pragma once

#include <span>

#include "ops/core/kernel.h"
#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {

/// A kernel that is one `ForEach`, and can share a launch with others of its class. Its family's `.cu`
/// file lists both `ForEach<Body>` and `ForEachOf<Body>`.
template <typename Body>
class GroupedKernel : public Kernel {
 public:
  GroupedKernel() { needs_.groups = true; }

  void run(const KernelCall& call) const override {
    const ForEach<Body> alone = program(call);
    for_each(*call.stream, alone.items, alone.body);
  }

  void run_together(std::span<const KernelRun> runs) const final {
    for (auto next = runs.begin(); next != runs.end();) {
      ForEachOf<Body> all{};
      std::int64_t blocks = 0;
      for (; next != runs.end() && all.count < ForEachOf<Body>::kMostParts; ++next) {
        const ForEach<Body> part = static_cast<const GroupedKernel*>(next->kernel)->program(next->call);
        all.parts[all.count++] = {blocks, part};
        blocks += divide_up(part.items, kThreads);
      }
      Launcher<ForEachOf<Body>>::launch(*runs[0].call.stream, blocks, all);
    }
  }

 protected:
  [[nodiscard]] virtual ForEach<Body> program(const KernelCall& call) const = 0;
};

}  // namespace sluice::detail::cuda
