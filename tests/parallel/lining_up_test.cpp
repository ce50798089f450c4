// The GPUs of a process launch each collective together.
#include <sluice/sluice.h>

#include <chrono>
#include <thread>

#include "ops/core/apply.h"
#include "ops/kernel/kernel.h"
#include "tests/parallel/jobs.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/simulated_link.h"

namespace sluice::testing::lining_up_test {
namespace {

/// Gives 2, and holds up its GPU's thread first, as a slow allocation would.
struct SlowTwo final : detail::Op {
  [[nodiscard]] std::string_view name() const override { return "slow_two"; }
  [[nodiscard]] std::vector<detail::TensorType> infer(
      std::span<const detail::TensorType> inputs) const override {
    return {inputs[0]};
  }
};

struct SlowTwoKernel final : detail::Kernel {
  SlowTwoKernel(const SlowTwo& /*op*/, const detail::KernelRequest& /*request*/) {}
  void run(const detail::KernelCall& call) const override {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    collectives_by_then = collectives_on_streams(0);
    enqueue(*call.stream, [result = call.output(0)] { *result = 2; });
  }

  static inline std::atomic<std::int64_t> collectives_by_then = -1;
};

const bool registered = detail::register_kernel<SlowTwo, SlowTwoKernel>(Device::Kind::gpu);

TEST_CASE("no GPU starts a collective while another's thread is held up") {
  if (!on_simulated_gpu()) SKIP("it counts what reaches the simulated streams");
  const std::int64_t before = collectives_on_streams(0);
  const auto sums = on_ranks(job_of_one_process(), [](const Communicator& world) {
    const Array one = ones({});
    return all_reduce(world.rank() == 1 ? detail::apply(SlowTwo(), {one}) : one, world).item<float>();
  });
  CHECK(SlowTwoKernel::collectives_by_then == before);
  CHECK(collectives_on_streams(0) == before + 1);
  for (const auto& [rank, sum] : sums) CHECK(sum == 3);
}

}  // namespace
}  // namespace sluice::testing::lining_up_test
