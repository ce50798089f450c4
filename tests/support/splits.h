// The CPU kernels of whole steps, run one at a time to see how their loops split. One thread does all the
// work, so any number of workers can be studied on any machine.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ops/kernel/kernel.h"

namespace sluice::testing {

struct Workload {
  /// ResNet-110 has images of 28x28, and ResNet-50 of 224x224.
  int layers;
  std::int64_t batch;
  /// A compiled training step, or else a predictor's run.
  bool trains;

  [[nodiscard]] std::string name() const;
};

/// Both networks, at batch 128 and at batch 1, in training and in inference.
std::vector<Workload> resnet_workloads();

struct StepKernel {
  std::shared_ptr<const detail::Kernel> kernel;
  /// The operator, and for a convolution who runs it.
  std::string name;
  /// With the operands' shapes.
  std::string label;
  std::vector<detail::TensorType> inputs;
  std::vector<detail::TensorType> outputs;
  /// In one step.
  int calls = 0;
};

/// The distinct kernels of one step, prepared for the default engine's workers. From the first call on, the
/// process's operators compute nothing, so it must come before any other.
std::vector<StepKernel> kernels_of(const Workload& workload);

/// One `parallel_for`: the work of each piece, by the worker whose share it is in.
using LoopWork = std::vector<std::vector<double>>;

double total_work(const LoopWork& loop);
/// That of the worker who ends last, if all start together and steal as the engine's do.
double longest_work(const LoopWork& loop, int workers);

struct KernelWork {
  std::vector<LoopWork> loops;
  /// Outside the loops.
  double serial = 0;
};

/// Work is in seconds: for each piece, the least of several runs.
KernelWork time_pieces(const StepKernel& kernel);
/// Work is in a loop's own items. The pieces are not run, and `serial` is 0.
KernelWork count_items(const StepKernel& kernel);

}  // namespace sluice::testing
