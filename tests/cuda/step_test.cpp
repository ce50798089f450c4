// Whole training steps through the GPU's kernels and passes, on simulated streams, against the CPU.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <future>

#include "engine/scheduler/scheduler.h"
#include "ops/recurrent/whole_layer.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"
#include "tests/support/networks.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::step_test {
namespace {

struct SimulatedGrid {
  SimulatedGrid() { detail::cuda::use_simulated_grid(); }
  const SimulatedGpu::Counters& counters = simulated_gpu().counters();
};

Floats train_on(Device device, const Training& how) {
  const Device before = default_device();
  set_default_device(device);
  Floats state = train_mixed_network(how);
  set_default_device(before);
  return state;
}

double distance(const Floats& a, const Floats& b) { return relative_error(a, {b.begin(), b.end()}); }

TEST_CASE_METHOD(SimulatedGrid, "the GPU's kernels train as the CPU's do, in each type and mode") {
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::bfloat16);
  const bool eager = GENERATE(false, true);
  CAPTURE(dtype, eager);
  const Training how{.dtype = dtype, .eager = eager, .steps = 3};
  CHECK(distance(train_on(gpu(), how), train_on(cpu(), how)) < (dtype == DType::float32 ? 1e-4 : 2e-2));
}

TEST_CASE_METHOD(SimulatedGrid,
                 "replayed steps equal plain launches while the rate and the random masks change") {
  const DType dtype = GENERATE(DType::float32, DType::float16);
  const bool waits = GENERATE(false, true);
  CAPTURE(dtype, waits);
  const std::size_t replays = counters.replays;
  const std::size_t failures = counters.failed_captures;
  const Floats plain = train_on(gpu(), {.dtype = dtype, .compile = {.replay = false}, .waits = waits});
  CHECK(counters.replays == replays);
  CHECK(train_on(gpu(), {.dtype = dtype, .waits = waits}) == plain);
  CHECK(counters.replays > replays);
  CHECK(counters.failed_captures == failures);
}

TEST_CASE_METHOD(SimulatedGrid, "work on the branch gives the bits of one stream") {
  const std::size_t before = counters.branch_launches;
  const Floats one_by_one = train_on(gpu(), {.compile = {.merge_nodes = false}});
  CHECK(counters.branch_launches == before);
  CHECK(train_on(gpu(), {}) == one_by_one);
  CHECK(counters.branch_launches > before);
}

TEST_CASE_METHOD(SimulatedGrid, "a budget changes no bit on a GPU") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  MemoryPlan free;
  const Floats expected = train_on(gpu(), {.dtype = dtype, .steps = 3, .plan = &free});
  CHECK(train_on(gpu(), {.dtype = dtype, .compile = {.memory_budget = free.arena * 4 / 5}, .steps = 3}) ==
        expected);
}

TEST_CASE_METHOD(SimulatedGrid, "a budget limits the workspace that the libraries may ask for") {
  using detail::cuda::simulated_libraries;
  const auto cube = [](const Array& x) { return matmul(matmul(x, x), x); };
  const Array x = Generator(1).array({37, 37});
  const auto unlimited = compile(cube);
  const auto limited = compile(cube, {.memory_budget = 1 << 16});
  const std::size_t usual = std::exchange(simulated_libraries.workspace, 1 << 20);
  CHECK(relative_error(unlimited(to_device(x, gpu())), cube(x)) < 1e-5);
  CHECK(relative_error(limited(to_device(x, gpu())), cube(x)) < 1e-5);
  simulated_libraries.workspace = usual;
  CHECK(unlimited.memory_plan().arena > 1 << 20);
  CHECK(limited.memory_plan().arena <= 1 << 16);
}

TEST_CASE_METHOD(SimulatedGrid, "a residual unit costs ten launches, with no copy and no transpose") {
  struct Unit : nn::Module {
    Array forward(const Array& x) override { return x + body(x); }
    const nn::Conv2dOptions same{.padding = 1, .bias = false};
    nn::Module& body =
        add("body", nn::Sequential(nn::BatchNorm(16), nn::Relu(), nn::Conv2d(16, 16, 3, same),
                                   nn::BatchNorm(16), nn::Relu(), nn::Conv2d(16, 16, 3, same)));
  };
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const auto launches_for = [&](int units) {
    set_default_device(gpu());
    nn::Sequential net(nn::Conv2d(3, 16, 3));
    for (int unit = 0; unit < units; ++unit) net.append(Unit());
    net.append(nn::BatchNorm(16));
    optim::Sgd sgd(net.parameters(), {.momentum = 0.9});
    const auto step = compile(
        [&](const Array& x) {
          const MixedPrecision mixed(dtype);
          sgd.minimize(mean(net(x)));
        },
        {.replay = false});
    const Array x = ones({2, 3, 6, 6});
    set_default_device(cpu());
    step(x);
    wait_all();
    const std::size_t before = counters.launches;
    step(x);
    wait_all();
    return counters.launches - before;
  };
  CHECK(launches_for(5) - launches_for(2) == 3 * 10);
}

TEST_CASE_METHOD(SimulatedGrid, "a capture that fails is not tried again, and costs nothing else") {
  const Floats expected = train_on(gpu(), {});
  const std::size_t before = counters.failed_captures;
  simulated_gpu().refuse_captures(true);
  CHECK(train_on(gpu(), {.steps = 6}) == expected);
  const std::size_t in_six = counters.failed_captures - before;
  train_on(gpu(), {.steps = 12});
  simulated_gpu().refuse_captures(false);
  CHECK(in_six > 0);
  CHECK(counters.failed_captures - before == 2 * in_six);
}

TEST_CASE_METHOD(SimulatedGrid,
                 "a replay follows an arena that has moved, and arguments that many steps read") {
  const auto function =
      compile([](const Array& x) { return sum(x * max(x)) + sum(square(x - mean(x))) + sum(exp(x)); });
  const std::size_t replays = counters.replays;
  std::vector<Array> squatters;
  Generator random(3);
  for (int call = 0; call < 24; ++call) {
    const Array x = random.array({500});
    CHECK(relative_error(function(to_device(x, gpu())), function(x)) < 1e-5);
    function(to_device(x, gpu()));
    wait_all();
    if (call % 6 == 0)
      squatters.push_back(
          ones({static_cast<std::int64_t>(function.memory_plan().arena / 4)}, {.device = gpu()}));
  }
  CHECK(counters.replays > replays);
  for (const Array& squatter : squatters) CHECK(mean(squatter).item<float>() == 1);
}

TEST_CASE_METHOD(SimulatedGrid, "the updates of many weights are one launch, and their check another") {
  const auto launches_for = [&](int weights) {
    std::vector<nn::Parameter> parameters;
    for (int i = 0; i < weights; ++i)
      parameters.push_back({std::to_string(i), parameter(ones({3}, {.device = gpu()})), {}});
    optim::Sgd sgd(parameters, {.learning_rate = 0.25});
    const auto step = compile(
        [&] {
          Array total = zeros({3}, {.device = gpu()});
          for (const nn::Parameter& each : parameters) total = total + each.value;
          sgd.minimize(sum(total));
        },
        {.replay = false});
    wait_all();
    const std::size_t before = counters.branch_launches;
    step();
    CHECK(values(parameters[0].value) == Floats(3, 0.75));
    return counters.branch_launches - before;
  };
  CHECK(launches_for(100) == 2);
  CHECK(launches_for(200) == 4);
}

TEST_CASE_METHOD(SimulatedGrid, "the next batch is copied while the last one computes") {
  struct Stall final : detail::Node {
    void run(detail::Stream* stream) override {
      enqueue(*stream, [released = released] { released.wait(); });
    }
    [[nodiscard]] std::string label() const override { return "stall"; }
    std::shared_future<void> released;
  };
  std::promise<void> release;
  auto stall = std::make_unique<Stall>();
  stall->device = gpu();
  stall->released = release.get_future();
  detail::default_scheduler().push(std::move(stall));
  const Array last = exp(zeros({4}, {.device = gpu()}));
  CHECK(values(to_device(full({4}, 7), gpu())) == Floats(4, 7));
  release.set_value();
  CHECK(values(last) == Floats(4, 1));
}

TEST_CASE_METHOD(SimulatedGrid, "cuDNN is given no recurrent layer of more steps than it takes") {
  const Array weight = zeros({3, 1}, {.device = gpu()});
  const auto is_given = [&](std::int64_t steps) {
    const Array x = zeros({steps, 1, 1}, {.device = gpu()});
    return detail::run_whole_layer(detail::Cell::gru, x, {weight, weight}, {}, {}).has_value();
  };
  CHECK(is_given(65535));
  CHECK_FALSE(is_given(65536));
  wait_all();
}

}  // namespace
}  // namespace sluice::testing::step_test
