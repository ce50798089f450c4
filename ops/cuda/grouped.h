#pragma once

#include <span>

#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

/// Collects programs, and queues them in as few launches as will hold them.
template <typename Program>
class SharedLaunch {
 public:
  void add(Stream& stream, std::int64_t blocks, const Program& program) {
    if (all_.count == Together<Program>::kMostParts) flush(stream);
    if (blocks > 0) all_.parts[all_.count++] = {blocks_, program};
    blocks_ += blocks;
  }

  void flush(Stream& stream) {
    if (blocks_ > 0) Launcher<Together<Program>>::launch(stream, blocks_, all_);
    blocks_ = all_.count = 0;
  }

 private:
  Together<Program> all_{};
  std::int64_t blocks_ = 0;
};

/// Queues `part(i)`, a `ForEach<Body>`, for each i below `count`.
template <typename Body, typename Part>
void launch_together(Stream& stream, std::size_t count, const Part& part) {
  SharedLaunch<ForEach<Body>> launch;
  for (std::size_t i = 0; i < count; ++i) {
    const ForEach<Body> program = part(i);
    launch.add(stream, divide_up(program.items, kThreads), program);
  }
  launch.flush(stream);
}

/// A grouped kernel is a single `ForEach`, and can share a launch with other kernels of its class. Its
/// operator family's `.cu` file must instantiate both `ForEach<Body>` and `Together<ForEach<Body>>`.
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
