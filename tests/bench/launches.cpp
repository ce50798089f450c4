// Counts the GPU launches of ResNet-110's and GPT-2's steps on simulated streams, where cuDNN and cuBLASLt
// count as one launch for each call. Nothing is computed. See bench.py.
#include <fmt/format.h>
#include <sluice/sluice.h>

#include "models/models.h"
#include "tests/support/gpt2_step.h"

namespace {

using namespace sluice;

void print_row(const char* name, DType dtype, bool eager, const CompileOptions& options) {
  nn::Sequential net = models::resnet({.layers = 110});
  optim::Sgd sgd(net.parameters(), {.momentum = 0.9, .weight_decay = 1e-4});
  const auto step = [&](const Array& x, const Array& y) {
    const MixedPrecision mixed(dtype);
    const Array loss = cross_entropy(net(x), y);
    sgd.minimize(loss);
    return detach(loss);
  };
  const auto compiled = compile(step, options);
  const Array images = zeros({128, 3, 28, 28});
  const Array labels = zeros({128}, {.dtype = DType::int64});
  const auto& counters = testing::simulated_gpu().counters();
  std::array<std::size_t, 3> before{};
  for (int run = 0; run < 4; ++run) {
    before = {counters.launches, counters.branch_launches, counters.replays};
    eager ? step(images, labels) : compiled(images, labels);
    wait_all();
  }
  fmt::print("| {}, {} | {} | {} | {} |\n", name, to_string(dtype), counters.launches - before[0],
             counters.branch_launches - before[1], counters.replays - before[2]);
}

}  // namespace

int main() try {
  testing::only_count_launches();
  fmt::print(
      "| Step | Kernels launched | Of those, on the second stream | Graphs launched |\n|---|---|---|---|\n");
  print_row("Eager", DType::float32, true, {});
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    print_row("Compiled", dtype, false, {.replay = false});
    print_row("Replayed", dtype, false, {});
  }
  const testing::StepCost gpt2 = testing::gpt2_step_cost();
  fmt::print("| GPT-2, compiled, bfloat16, in an arena of {:.2f} GiB | {} | {} | 0 |\n",
             static_cast<double>(gpt2.arena) / (1 << 30), gpt2.launches, gpt2.branch_launches);
} catch (const std::exception& error) {
  fmt::print(stderr, "launches: {}\n", error.what());
  return 1;
}
