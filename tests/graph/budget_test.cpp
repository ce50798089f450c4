#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/dump.h"
#include "tests/support/networks.h"

namespace sluice::testing::budget_test {
namespace {

/// The figure that a refusal names.
std::size_t smallest_budget(const std::function<void(std::size_t)>& run) {
  const std::string message = error_of([&] { run(1); });
  INFO(message);
  REQUIRE(message.find("the smallest that can be met is") != std::string::npos);
  return std::stoull(message.substr(message.find("iB (") + 4));
}

TEST_CASE("a budget is kept, with the same weights, masks and statistics to the bit") {
  const DType dtype = GENERATE(DType::float32, DType::float16);
  MemoryPlan plan;
  const auto train = [&](std::size_t budget) {
    return train_mixed_network(
        {.dtype = dtype, .compile = {.memory_budget = budget}, .steps = 2, .plan = &plan});
  };
  const Floats expected = train(0);
  const std::size_t free = plan.arena;
  const std::size_t least = smallest_budget(train);
  CHECK(least < free * 9 / 10);
  for (const std::size_t budget : {free, free - 1, (free + least) / 2, least}) {
    CAPTURE(budget);
    CHECK(train(budget) == expected);
    CHECK(plan.arena <= budget);
  }
}

TEST_CASE("a budget recomputes a language model's norms, rotations, attention and gates, to the bit") {
  constexpr std::size_t kLayers = 6;
  MemoryPlan plan;
  std::string steps;
  const auto train = [&](std::size_t budget) {
    seed(2);
    nn::Sequential model;
    std::vector<std::pair<nn::Module*, nn::Module*>> blocks;
    for (std::size_t i = 0; i < kLayers; ++i) {
      nn::Module& norm = model.append(nn::RmsNorm(32));
      blocks.emplace_back(&norm, &model.append(nn::GatedMlp(32, 96)));
    }
    optim::Sgd sgd(model.parameters());
    const auto step = compile(
        [&](Array x) {
          for (const auto& [norm, mlp] : blocks) {
            const Array heads = rotary(swapaxes(reshape((*norm)(x), {2, 100, 4, 8}), 1, 2), arange(100));
            const Array mixed = attention(heads, heads, heads, {.causal = true});
            x = x + (*mlp)(gelu_tanh(reshape(swapaxes(mixed, 1, 2), x.shape())));
          }
          sgd.minimize(linear_cross_entropy(x, model.parameters()[1].value, zeros({2, 100}, {DType::int64})));
        },
        {.memory_budget = budget});
    step(randn({2, 100, 32}));
    plan = step.memory_plan();
    steps = step.dump();
    return values(model.parameters()[0].value);
  };
  const Floats expected = train(0);
  const std::size_t free = plan.arena;
  CHECK(train(smallest_budget(train)) == expected);
  CHECK(plan.arena < free * 6 / 10);
  if (default_device().is_gpu()) return;
  for (const char* name : {"= rms_norm{", "= rotary{", "= attention{", "= swiglu{", "= gelu_tanh{"}) {
    CAPTURE(name);
    CHECK(occurrences(steps, name) > kLayers);
  }
}

TEST_CASE("a long chain fits in a few of its values") {
  constexpr int kLayers = 100;
  constexpr std::size_t kValue = 4096;
  const auto slope = [&](std::size_t budget) {
    const auto function = compile(
        [](const Array& x) {
          Array y = x;
          for (int layer = 0; layer < kLayers; ++layer) y = tanh(y * 1.01);
          return grad(sum(y), {x})[0];
        },
        {.memory_budget = budget});
    Floats result = values(function(Generator(1).array({kValue / sizeof(float)})));
    CHECK(function.memory_plan().arena <= (budget == 0 ? SIZE_MAX : budget));
    return result;
  };
  CHECK(slope(12 * kValue) == slope(0));
}

TEST_CASE("a refusal comes before any write") {
  Array total = zeros({1000});
  const auto step = compile([&](const Array& x) { total += cumsum(exp(x), 0); }, {.memory_budget = 100});
  CHECK(error_of([&] { step(ones({1000})); }).find("the memory budget of 100 bytes is too small") !=
        std::string::npos);
  CHECK(sum(total).item<float>() == 0);
}

TEST_CASE("a value is not made again from an array that has since been overwritten") {
  const auto run = [](std::size_t budget) {
    Array state = Generator(1).array({1000});
    const auto step = compile(
        [&](const Array& x) {
          const Array early = exp(state);
          const Array seen = sum(early);
          state += seen;
          const Array a = tanh(x);
          const Array b = exp(a);
          return sum(a * b) + sum(a) + sum(b) + sum(early * x);
        },
        {.memory_budget = budget});
    return values(step(Generator(2).array({1000})) + state);
  };
  CHECK(run(smallest_budget(run)) == run(0));
}

}  // namespace
}  // namespace sluice::testing::budget_test
