// A user's GPU kernel, on simulated streams.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "ops/custom/custom.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/mistakes.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::custom_test {
namespace {

/// The CUDA module's, but with the simulated stream for the native one.
struct SimulatedCustomKernel final : detail::CustomKernel {
  using CustomKernel::CustomKernel;
  void run(const detail::KernelCall& call) const override { run_on_gpu(call, call.stream); }
};

const bool registered = detail::register_kernel<detail::Custom, SimulatedCustomKernel>(
    Device::Kind::gpu, {.floats = detail::Floats::all});

void reverse_on_gpu(const custom::KernelCall& call) {
  auto& stream = *static_cast<detail::Stream*>(call.stream);
  auto* scratch = static_cast<float*>(call.workspace);
  const std::int64_t size = call.input_types[0].shape.size();
  enqueue(stream, [=, x = call.input(0)] { std::reverse_copy(x, x + size, scratch); });
  enqueue(stream, [=, y = call.output(0)] { std::copy_n(scratch, size, y); });
}

TEST_CASE("a custom GPU kernel is ordered on its stream, has a workspace, and is replayed") {
  detail::cuda::use_simulated_grid();
  custom::Definition definition{.name = "reverse",
                                .infer = [](const custom::ArrayTypes& inputs) { return inputs; },
                                .cuda = reverse_on_gpu,
                                .workspace = [](const custom::ArrayTypes& inputs,
                                                Device) { return inputs[0].shape.size() * sizeof(float); },
                                .in_place = true};
  const custom::Operator reverse(definition);
  const auto work = [&](const Array& x) { return reverse({reverse({reverse({x + 1})[0]})[0] * 2})[0] - 1; };
  const auto compiled = compile(work);
  const std::size_t replays = simulated_gpu().counters().replays;
  for (const float first : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}) {
    const Array x = array({first, 0, 7}, {3}, gpu());
    CHECK(values(work(x)) == Floats{15, 1, (2 * first) + 1});
    compiled(x);
    CHECK(values(compiled(x)) == Floats{15, 1, (2 * first) + 1});
  }
  CHECK(simulated_gpu().counters().replays > replays);

  definition.cpu.swap(definition.cuda);
  const custom::Operator on_cpu_only(definition);
  check_throws([&] { on_cpu_only({ones({3}, {.device = gpu()})}); }, {"reverse:", "no cuda kernel"});
}

}  // namespace
}  // namespace sluice::testing::custom_test
