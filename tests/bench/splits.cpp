// Times each piece of each parallel loop in ResNet's steps, as they are cut for so many workers, and prints a
// line of JSON for each kernel. See splits.py.
//
//   splits WORKERS [PART OF A WORKLOAD'S NAME]
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/engine.h>

#include "tests/support/splits.h"

namespace {

using namespace sluice;
using namespace sluice::testing;

void print_kernel(const Workload& workload, const StepKernel& kernel, int workers) {
  const KernelWork work = time_pieces(kernel);
  std::vector<std::string> loops;
  for (const LoopWork& loop : work.loops) {
    std::size_t pieces = 0;
    for (const std::vector<double>& share : loop) pieces += share.size();
    loops.push_back(fmt::format(R"({{"pieces": {}, "total": {:.3e}, "longest": {:.3e}}})", pieces,
                                total_work(loop), longest_work(loop, workers)));
  }
  fmt::print(
      R"({{"workload": {:?}, "name": {:?}, "label": {:?}, "calls": {}, "workspace": {}, "serial": {:.3e}, "loops": [{}]}})"
      "\n",
      workload.name(), kernel.name, kernel.label, kernel.calls, kernel.kernel->needs().workspace, work.serial,
      fmt::join(loops, ", "));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3)
    throw Error("takes a number of workers, and may take a part of a workload's name");
  configure_default_engine({.threads = std::stoi(argv[1])});
  for (const Workload& workload : resnet_workloads()) {
    if (argc == 3 && (workload.name() + ".").find(argv[2]) == std::string::npos) continue;
    for (const StepKernel& kernel : kernels_of(workload))
      print_kernel(workload, kernel, default_engine().threads());
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "splits: {}\n", error.what());
  return 1;
}
