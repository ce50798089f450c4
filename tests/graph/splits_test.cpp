// ResNet's hot kernels must give each of many workers its share. Work is counted in the loops' own items, so
// nothing here depends on the machine's cores. `./run bench splits` weighs the same pieces by their times.
#include <sluice/engine.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "tests/support/splits.h"

namespace sluice::testing {
namespace {

/// oneDNN cuts its own work, and differently on each kind of processor.
bool is_ours_and_hot(const StepKernel& kernel) {
  return kernel.name.ends_with("Winograd") || kernel.name.starts_with("batch_norm") ||
         kernel.name.starts_with("max_pool") || kernel.name == "channel_affine" ||
         kernel.name.ends_with("GEMM");
}

/// How many workers it has work for, at 128 KiB of its first operand or its result for each.
double busy_workers(const StepKernel& kernel, int workers) {
  const std::size_t bytes = std::max(kernel.inputs.at(0).bytes(), kernel.outputs.at(0).bytes());
  return std::min<double>(workers, static_cast<double>(bytes) / (128 << 10));
}

TEST_CASE("the hot kernels of ResNet-110 and ResNet-50 split evenly, at batch 128 and at batch 1") {
  const Workload workload = GENERATE(from_range(resnet_workloads()));
  const int workers = default_engine().threads();
  int checked = 0;
  for (const StepKernel& kernel : kernels_of(workload)) {
    if (!is_ours_and_hot(kernel)) continue;
    double speed_up = 1;
    for (const LoopWork& loop : count_items(kernel).loops)
      speed_up = std::max(speed_up, total_work(loop) / longest_work(loop, workers));
    CAPTURE(workload.name(), kernel.label);
    CHECK(speed_up >= 0.75 * busy_workers(kernel, workers));
    ++checked;
  }
  CHECK(checked >= 5);
}

}  // namespace
}  // namespace sluice::testing
