// One compiled function, called with many shapes.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/arrays.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::shapes_test {
namespace {

/// With nothing queued or cached, and the peak reset.
std::size_t settled_use(Device device = default_device()) {
  wait_all();
  trim_memory();
  return memory_usage(device).in_use;
}

/// Its arena holds a square of the argument's size.
Array spread(const Array& x) { return sum(matmul(reshape(x, {-1, 1}), reshape(x, {1, -1}))); }

TEST_CASE("many shapes hold the memory of the largest, whether or not the caller waits") {
  const bool waits = GENERATE(false, true);
  CAPTURE(waits);
  const auto function = compile(spread);
  function(ones({512}));
  const std::size_t largest = function.memory_plan().arena;
  REQUIRE(largest >= 512 * 512 * sizeof(float));

  const std::size_t before = settled_use();
  std::vector<Array> results;
  for (std::int64_t call = 0; call < 48; ++call) {
    results.push_back(function(ones({512 - (call % 12 * 32)})));
    if (waits) wait_all();
  }
  for (std::int64_t call = 0; call < 48; ++call) {
    const std::int64_t size = 512 - (call % 12 * 32);
    CHECK(results[call].item<float>() == static_cast<float>(size * size));
  }
  results.clear();
  wait_all();
  const MemoryUsage usage = memory_usage(default_device());
  CHECK(usage.in_use == before);
  CHECK(usage.cached < largest * 5 / 4);
  CHECK(usage.peak - before < largest * 5 / 4);
}

TEST_CASE("hundreds of shapes in turn are each planned once") {
  const auto function = compile(spread);
  for (int round = 0; round < 2; ++round) {
    for (std::int64_t size = 1; size <= 200; ++size) function(ones({size}));
  }
  CHECK(function.plans_made() == 200);
}

TEST_CASE("a shape that does not fit in memory does not stop the smaller ones queued behind it") {
  const auto function = compile([](const Array& x) {
    const std::int64_t size = x.size();
    return sum(cumsum(broadcast_to(x, {size, size, size}), 0));
  });
  const Array small = ones({4});
  function(small);
  const Array failed = function(ones({1 << 16}));
  const Array behind = function(small);
  CHECK(error_of([&] { failed.wait(); }).find("out of memory") != std::string::npos);
  CHECK(behind.item<float>() == 160);
  CHECK(function(small).item<float>() == 160);
}

Floats train_on_many_shapes(const std::optional<CompileOptions>& options,
                            const parallel::Communicator& world = {}) {
  nn::Sequential net(nn::Linear(6, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(), nn::Linear(32, 2));
  Generator random(3);
  nn::initialize(net, [&](const Shape& shape) { return random.array(shape) / 4; });
  optim::Sgd sgd(net.parameters(), {.learning_rate = 0.05, .momentum = 0.5});
  distribute(net, sgd, world, {.bucket_bytes = 512});
  std::function<void(const Array&)> step = [&](const Array& x) { sgd.minimize(mean(square(net(x) - 1))); };
  if (options.has_value()) step = compile(step, *options);
  // The arena grows twice, after smaller plans have been captured.
  for (std::int64_t number = 0; number < 48; ++number) {
    step(random.array({4 + (5 * (number % (2 + (number / 16)))), 6}));
    if (number % 8 == 7) net.parameters()[0].value.wait();
  }
  return values(net(ones({1, 6})));
}

TEST_CASE("steps of changing shapes train as eager ones do, with and without replay") {
  const bool merge_nodes = GENERATE(true, false);
  const Floats eager = train_on_many_shapes({});
  const Floats plain = train_on_many_shapes({{.merge_nodes = merge_nodes, .replay = false}});
  CHECK(relative_error(plain, {eager.begin(), eager.end()}) < 1e-5);
  const std::size_t replays = on_simulated_gpu() ? simulated_gpu().counters().replays.load() : 0;
  CHECK(train_on_many_shapes({{.merge_nodes = merge_nodes}}) == plain);
  if (on_simulated_gpu() && merge_nodes) CHECK(simulated_gpu().counters().replays > replays + 20);
}

std::vector<Device> two_devices() {
  return on_simulated_gpu() ? std::vector{gpu(0), gpu(1)} : std::vector{cpu(0), cpu(1)};
}

TEST_CASE("ranks train on changing shapes as one does") {
  const Floats alone = train_on_many_shapes({});
  std::array<Floats, 2> replicas;
  parallel::launch(
      [&](const parallel::Communicator& world) {
        replicas.at(world.rank()) = train_on_many_shapes(CompileOptions{}, world);
      },
      {.devices = two_devices()});
  CHECK(replicas[0] == replicas[1]);
  CHECK(relative_error(replicas[0], {alone.begin(), alone.end()}) < 1e-5);
}

TEST_CASE("the buckets that a GPU's plans keep are shared among them") {
  if (!on_simulated_gpu()) SKIP("it needs two GPUs");
  std::vector<std::size_t> in_use;
  parallel::launch(
      [&](const parallel::Communicator& world) {
        nn::Sequential net(nn::Linear(128, 128), nn::Tanh(), nn::Linear(128, 128));
        optim::Sgd sgd(net.parameters());
        distribute(net, sgd, world);
        const auto step = compile([&](const Array& x) { sgd.minimize(mean(net(x))); });
        for (std::int64_t rows = 2; rows < 8; ++rows) {
          step(ones({rows, 128}));
          barrier(world);
          if (world.rank() == 0) in_use.push_back(settled_use());
          barrier(world);
        }
      },
      {.devices = two_devices()});
  CHECK(in_use.back() < in_use.front() + (128 * 128 * sizeof(float)));
}

}  // namespace
}  // namespace sluice::testing::shapes_test
