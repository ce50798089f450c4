// Independent branches run side by side. This program has four workers.
#include <catch2/generators/catch_generators.hpp>
#include <condition_variable>
#include <mutex>

#include "tests/support/arrays.h"
#include "tests/support/dump.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::lanes_test {
namespace {

using Arrays = std::vector<Array>;
constexpr int kBranches = 4;

/// Lets the callers pass in groups of `kBranches`. If a group does not fill, all pass from then on.
class Turnstile {
 public:
  void pass() {
    std::unique_lock lock(mutex_);
    const int wanted = ((arrivals_++ / kBranches) + 1) * kBranches;
    changed_.notify_all();
    if (!changed_.wait_for(lock, std::chrono::seconds(20),
                           [&] { return arrivals_ >= wanted || has_jammed_; }))
      has_jammed_ = true;
  }
  [[nodiscard]] bool has_jammed() const { return has_jammed_; }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrivals_ = 0;
  bool has_jammed_ = false;
};

TEST_CASE("four chains of custom operators are all running at once, at every depth") {
  const OnDevice host(cpu());
  const int depth = GENERATE(1, 5, 32);
  const bool compiles = GENERATE(false, true);
  CAPTURE(depth, compiles);
  Turnstile turnstile;
  const custom::Operator meet({.name = "meet",
                               .infer = [](const custom::ArrayTypes& inputs) { return inputs; },
                               .cpu =
                                   [&](const custom::KernelCall& call) {
                                     turnstile.pass();
                                     call.output<float>(0)[0] = call.input<float>(0)[0] + 1;
                                   }});
  const auto chains = [&](const Array& x) {
    Array total = x;
    for (int branch = 0; branch < kBranches; ++branch) {
      Array y = x + branch;
      for (int i = 0; i < depth; ++i) y = meet({y})[0];
      total = total + y;
    }
    return total;
  };
  const Array x = zeros({1});
  CHECK((compiles ? compile(chains)(x) : chains(x)).item<int>() == 6 + (kBranches * depth));
  CHECK_FALSE(turnstile.has_jammed());
}

/// Returns the gradients of branches of eight dense layers each.
struct Towers {
  Towers(int count, std::int64_t width) {
    for (std::uint32_t seed = 0; seed < 8U * count; ++seed)
      weights.push_back(parameter(Generator(seed).array({width, width}) / 4));
  }
  Arrays operator()(const Array& x) const {
    Array loss = zeros({});
    for (auto weight = weights.begin(); weight != weights.end();) {
      Array y = x;
      for (int i = 0; i < 8; ++i) y = tanh(linear(y, *weight++));
      loss = loss + sum(y);
    }
    return grad(loss, weights);
  }
  Arrays weights;
};

TEST_CASE("branches take lanes, and give the bits of a plan without them") {
  const Towers towers(kBranches, 64);
  const Array x = Generator(99).array({128, 64});
  const Dump free(towers, x);
  CHECK(free.mentions("in lane 4"));
  const Arrays expected = compile(towers, {.merge_nodes = false})(x);
  const auto step = compile(towers);
  for (int run = 0; run < 20; ++run) {
    const Arrays found = step(x);
    for (std::size_t i = 0; i < found.size(); ++i) REQUIRE(values(found[i]) == values(expected[i]));
  }
}

TEST_CASE("a memory budget holds, at the cost of the lanes") {
  const Towers towers(kBranches, 64);
  const Array x = Generator(99).array({128, 64});
  const std::size_t budget = Dump(towers, x).memory().arena * 3 / 4;
  CHECK(Dump(towers, x, {.memory_budget = budget}).memory().arena <= budget);
}

TEST_CASE("steps that are too small to hand over, or that fill the workers, stay in one sequence") {
  const OnDevice host(cpu());
  CHECK_FALSE(Dump(Towers(kBranches, 4), ones({4, 4})).mentions("in lane"));
  CHECK_FALSE(Dump(Towers(2, 256), ones({1024, 256})).mentions("in lane"));
}

TEST_CASE("on a GPU, the lanes are streams of one captured graph") {
  if (!on_simulated_gpu()) SKIP("only simulated streams count their captures");
  const Towers towers(kBranches, 16);
  const Array x = Generator(99).array({8, 16});
  const SimulatedGpu::Counters& counters = simulated_gpu().counters();
  const auto step = compile([&](const Array& in) { return sum(stack(towers(in))); });
  const auto expected = step(x).item<float>();
  for (int run = 0; run < 8; ++run) CHECK(step(x).item<float>() == expected);
  const std::size_t replays = counters.replays;
  CHECK(step(x).item<float>() == expected);
  CHECK(counters.replays == replays + 1);
  CHECK(counters.captured_branches >= kBranches - 1);
}

}  // namespace
}  // namespace sluice::testing::lanes_test
