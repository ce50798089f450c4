// Overlap, by the order of events: the last node of the backward pass refuses to end until it has
// seen reductions start.
#include <sluice/sluice.h>

#include <chrono>
#include <thread>

#include "models/models.h"
#include "ops/core/apply.h"
#include "ops/kernel/kernel.h"
#include "tests/parallel/jobs.h"
#include "tests/support/simulated_link.h"

namespace sluice::testing::overlap_test {
namespace {

using namespace std::chrono_literals;

/// Passes a scalar on. In the backward pass it calls a function first.
struct Probe final : detail::Op {
  Probe(std::function<void()> call, bool is_backward) : on_backward(std::move(call)), backward(is_backward) {}
  [[nodiscard]] std::string_view name() const override { return "probe"; }
  void describe(detail::Attributes& attributes) const override {
    static std::atomic<int> calls = 0;
    attributes.add("never_cached", ++calls);
  }
  [[nodiscard]] std::vector<detail::TensorType> infer(
      std::span<const detail::TensorType> inputs) const override {
    return {inputs[0]};
  }
  [[nodiscard]] std::vector<Array> gradient(const detail::Backward& pass) const override {
    return {detail::apply(Probe(on_backward, true), {pass.gradient()})};
  }

  std::function<void()> on_backward;
  bool backward;
};

class ProbeKernel final : public detail::Kernel {
 public:
  ProbeKernel(Probe op, const detail::KernelRequest& /*request*/) : op_(std::move(op)) {
    needs_.workspace = 1 << 16;  // or the calling thread might run it
  }
  void run(const detail::KernelCall& call) const override {
    if (op_.backward) op_.on_backward();
    *call.output(0) = *call.input(0);
  }

 private:
  Probe op_;
};

const bool registered = detail::register_kernel<Probe, ProbeKernel>(Device::Kind::cpu);

struct Probed : nn::Module {
  explicit Probed(std::function<void()> call) : on_backward(std::move(call)) {}
  Array forward(const Array& x) override {
    return resnet(x + detail::apply(Probe(on_backward, false), {shift}));
  }

  std::function<void()> on_backward;
  Array shift = add_parameter("shift", zeros({}));
  nn::Module& resnet = add("resnet", models::resnet({.image_shape = {3, 8, 8}, .layers = 110}));
};

/// The reductions of gradients that start before the last backward node ends.
std::vector<Ranked<std::int64_t>> early_reductions(const Job& job, bool compiled, bool overlap,
                                                   const optim::StepOptions& options) {
  return on_ranks(job, [&](const Communicator& world) {
    const auto started = [&] {
      return on_simulated_gpu() ? collectives_on_streams(world.device().index) : world.traffic().transfers;
    };
    std::int64_t before = 0;
    std::int64_t seen = 0;
    Probed model([&] {
      const auto deadline = std::chrono::steady_clock::now() + (overlap ? 60s : 300ms);
      while ((seen = started() - before) < 4 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(1ms);
    });
    optim::Sgd sgd(model.parameters(), {}, options);
    distribute(model, sgd, world, {.overlap = overlap});
    const auto step = [&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(model(x), y)); };
    const Array x = rand({2, 3, 8, 8});
    const Array y = zeros({2}, {.dtype = DType::int64});
    wait_all();
    before = started();
    compiled ? compile(step)(x, y) : step(x, y);
    wait_all();
    return seen;
  });
}

TEST_CASE("on ResNet-110, four reductions start before the last backward node ends", "[ranks]") {
  if (on_real_gpu()) SKIP("the probe has no CUDA kernel");
  const Job job = jobs().front();
  if (on_simulated_gpu() && !has_links(job)) SKIP("the simulated streams are not linked");
  if (!on_simulated_gpu() && default_engine().threads() <= job.members)
    SKIP("the probes would hold every worker");
  for (const bool compiled : {false, true}) {
    CAPTURE(compiled);
    for (const optim::StepOptions& options : {optim::StepOptions{}, {.clip_norm = 1, .loss_scale = 8}}) {
      for (const auto& [rank, seen] : early_reductions(job, compiled, true, options)) CHECK(seen >= 4);
    }
    for (const auto& [rank, seen] : early_reductions(job, compiled, false, {})) CHECK(seen <= 0);
  }
}

TEST_CASE("a compiled step updates no weight before the last gradient is known to be finite") {
  const auto results = on_ranks(job_of_one_process(), [&](const Communicator& world) {
    nn::Sequential model = models::resnet({.image_shape = {3, 8, 8}, .layers = 20});
    optim::Sgd sgd(model.parameters());
    distribute(model, sgd, world);
    const auto step =
        compile([&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(model(x), y)); });
    step(rand({2, 3, 8, 8}), zeros({2}, {.dtype = DType::int64}));
    return step.dump();
  });
  for (const auto& [rank, dump] : results) {
    REQUIRE(dump.find("sgd_update") != std::string::npos);
    CHECK(dump.find("= conv", dump.find("sgd_update")) == std::string::npos);
  }
}

}  // namespace
}  // namespace sluice::testing::overlap_test
