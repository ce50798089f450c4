// Long runs and many threads.
#include <malloc.h>
#include <sluice/custom.h>
#include <sluice/sluice.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>

#include "tests/support/arrays.h"

namespace sluice::testing::load_test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::size_t kMiB = std::size_t{1} << 20U;

/// With nothing queued or cached, and the peak reset.
MemoryUsage settled_usage() {
  wait_all();
  trim_memory();
  return memory_usage(default_device());
}

nn::Sequential small_network() {
  return nn::Sequential(nn::Conv2d(3, 16, 3, {.padding = 1}), nn::BatchNorm(16), nn::Relu(),
                        nn::GlobalAvgPool2d(), nn::Flatten(), nn::Linear(16, 4));
}

TEST_CASE("a loop that never waits runs ahead by only a few results") {
  constexpr int kRounds = 10000;
  constexpr std::size_t kTemporary = sizeof(float) * 256 * 256;
  const Array a = ones({256, 2});
  const Array b = ones({2, 256});
  Array total = zeros({256, 256});
  const std::size_t before = settled_usage().in_use;
  for (int round = 0; round < kRounds; ++round) total += matmul(a, b);
  CHECK(max(total).item<float>() == 2 * kRounds);

  // The workers may look 4 MiB ahead, and each may add a product. A GPU holds all that is on its streams, up
  // to the engine's limit.
  const std::size_t workers = default_engine().threads();
  const std::size_t ahead = default_device().is_gpu() ? EngineOptions().max_pending_bytes
                                                      : (4 * kMiB) + ((workers - 1) * 2 * kTemporary);
  const std::size_t peak = memory_usage(default_device()).peak - before;
  CAPTURE(peak / kTemporary);
  CHECK(peak <= ahead + (ahead / 8) + (3 * kTemporary));
}

TEST_CASE("memory levels off while shapes keep changing") {
  const bool compiled = GENERATE(false, true);
  CAPTURE(compiled);
  std::function<Array(const Array&)> function = [](const Array& x) { return sum(relu(x + 1) * x); };
  if (compiled) function = compile(function);
  Generator generator(1);
  const auto held_after = [&](int calls) {
    for (int call = 0; call < calls; ++call) function(ones({1 + generator.below(40000)})).wait();
    wait_all();
    const MemoryUsage usage = memory_usage(default_device());
    return usage.in_use + usage.cached;
  };
  settled_usage();
  const std::size_t early = held_after(500);
  CHECK(held_after(1500) <= early + (early / 2) + kMiB);
}

TEST_CASE("the caches of kernels level off while shapes keep changing", "[large]") {
  if (default_device().is_gpu()) SKIP("the cache is the same on every device");
  if (mallinfo2().uordblks == 0) SKIP("a sanitizer has replaced the heap");
  const bool compiled = GENERATE(false, true);
  CAPTURE(compiled);
  std::function<Array(const Array&, const Array&)> function = [](const Array& a, const Array& b) {
    return matmul(a, b);
  };
  if (compiled) function = compile(function);
  Generator generator(compiled ? 2 : 1);
  const auto heap_after = [&](int calls) {
    for (int call = 0; call < calls; ++call) {
      const std::int64_t depth = 1 + generator.below(64);
      function(ones({1 + generator.below(64), depth}), ones({depth, 1 + generator.below(64)})).wait();
    }
    settled_usage();
    return mallinfo2().uordblks;
  };
  const std::size_t full = heap_after(24000);  // more than the caches hold
  CHECK(heap_after(12000) <= full + (full / 8));
}

TEST_CASE("dropped models give their memory back") {
  const std::size_t before = settled_usage().in_use;
  for (int model = 0; model < 100; ++model) {
    nn::Sequential net = small_network();
    optim::Sgd sgd(net.parameters(), {.momentum = 0.9});
    const auto step = [&](const Array& x) { sgd.minimize(mean(net(x))); };
    const Array x = randn({2, 3, 8, 8});
    step(x);
    compile(step)(x);
  }
  const MemoryUsage after = settled_usage();
  CHECK(after.in_use == before);
  CHECK(after.cached == 0);
}

TEST_CASE("a step that runs out of memory keeps the weights, and a smaller batch then works") {
  const bool compiled = GENERATE(false, true);
  CAPTURE(compiled);
  const Array w = parameter(ones({}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 0.25});
  std::function<void(const Array&)> step = [&](const Array& x) {
    const std::int64_t size = x.size();  // the memory needed grows with its cube
    sgd.minimize(mean(cumsum(broadcast_to(x, {size, size, size}), 0)) * w);
  };
  if (compiled) step = compile(step);
  step(ones({1 << 16}));
  CHECK_THAT(error_of([] { wait_all(); }),
             ContainsSubstring("out of memory") && ContainsSubstring("PiB") && ContainsSubstring("in use"));
  step(ones({2}));
  CHECK(w.item<float>() == 1 - (0.25F * 1.5F));
}

TEST_CASE("a chain of a million eager operators is differentiated and freed", "[large]") {
  if (default_device().is_gpu()) SKIP("the tape is the same on every device");
  constexpr int kLength = 1000000;
  const std::size_t before = settled_usage().in_use;
  {
    const Array w = parameter(zeros({}));
    Array y = w;
    for (int i = 0; i < kLength; ++i) y = y + w;
    CHECK(grad(y, {w})[0].item<float>() == kLength + 1);
  }
  CHECK(settled_usage().in_use == before);
}

TEST_CASE("reading an array inside a node throws instead of hanging") {
  const Array x = ones({100000}) * 2;
  default_engine().push([x] { (x + 1).wait(); });
  CHECK_THAT(error_of([] { wait_all(); }), ContainsSubstring("cannot wait"));
  wait_all();
  CHECK(max(x).item<float>() == 2);
}

TEST_CASE("waiting inside a custom operator throws instead of hanging") {
  const bool compiled = GENERATE(false, true);
  const std::int64_t size = GENERATE(1, 100000);
  CAPTURE(compiled, size);
  const OnDevice host(cpu());
  const custom::Operator impatient(
      {.name = "impatient",
       .infer = [](const custom::ArrayTypes& inputs) { return inputs; },
       .cpu = [](const custom::KernelCall& /*call*/) { (ones({100000}, {.device = cpu()}) + 1).wait(); }});
  std::function<Array(const Array&)> function = [&](const Array& x) { return impatient({x})[0]; };
  if (compiled) function = compile(function);
  CHECK_THAT(error_of([&] { function(ones({size})).wait(); }),
             ContainsSubstring("impatient") && ContainsSubstring("cannot wait"));
  CHECK_NOTHROW(wait_all());
}

TEST_CASE("a forked child's calls on arrays throw, and the parent's queued work goes on") {
  Array total = zeros({100000});
  const Array tiny = ones({});
  const auto step = compile([&] { total += 1; });
  for (int call = 0; call < 100; ++call) step();
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(20);
    const std::vector<std::function<void()>> calls = {[&] { total + 1; },     [&] { tiny + tiny; },
                                                      [&] { values(total); }, [&] { step(); },
                                                      [] { zeros({3}); },     [] { wait_all(); }};
    int unclear = 0;
    for (const auto& call : calls) unclear += error_of(call).find("fork") == std::string::npos ? 1 : 0;
    _exit(unclear);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  step();
  CHECK(min(total).item<float>() == 101);
}

TEST_CASE("threads that share a model get the serial results, while another model trains") {
  constexpr int kThreads = 16;
  const CompileOptions options{.merge_nodes = GENERATE(true, false)};
  Generator generator(1);
  std::vector<Array> batches;
  for (int i = 0; i < kThreads; ++i) batches.push_back(generator.array({1 + (i % 3), 3, 12, 12}));
  const auto train = [&] {
    seed(1);
    nn::Sequential net = small_network();
    optim::Sgd sgd(net.parameters(), {.momentum = 0.9});
    const auto step = compile([&](const Array& x) { sgd.minimize(mean(square(net(x)))); }, options);
    for (const Array& batch : batches) step(batch);
    return net;
  };
  nn::Sequential shared = train();
  shared.eval();
  const Array weight = shared.parameters()[0].value;
  const auto function = [&](const Array& x) { return grad(sum(square(shared(x))), {weight})[0]; };
  const auto compiled = compile(function, options);

  std::vector<std::future<std::vector<Array>>> callers;
  for (const Array& batch : batches) {
    callers.push_back(std::async(std::launch::async, [&] {
      return std::vector{compiled(batch), function(batch), compiled(batch), compiled(batch)};
    }));
  }
  CHECK(relative_error(train().parameters()[0].value, weight) < 1e-5);
  for (int i = 0; i < kThreads; ++i) {
    for (const Array& result : callers[i].get())
      CHECK(relative_error(result, function(batches[i])) < convolution_tolerance());
  }
}

TEST_CASE("calls from several threads each write a captured array once") {
  Array count = zeros({20000});
  const auto step =
      compile([&] { count += sqrt(square(ones({20000}) + 1) - 3); }, {.merge_nodes = GENERATE(true, false)});
  std::vector<std::future<void>> callers(8);
  for (std::future<void>& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      for (int call = 0; call < 50; ++call) step();
    });
  }
  for (std::future<void>& caller : callers) caller.get();
  CHECK(values(count) == Floats(20000, 400));
}

}  // namespace
}  // namespace sluice::testing::load_test
