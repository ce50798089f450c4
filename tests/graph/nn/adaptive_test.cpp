// Adam, AdamW and RMSProp, and groups of parameters.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"
#include "tests/support/optimizers.h"

namespace sluice::testing::adaptive_test {
namespace {

TEST_CASE("each optimiser follows its formula, with groups, freezing and a skipped step") {
  const Formula formula = GENERATE(from_range(formulas()));
  const bool compiled = GENERATE(false, true);
  CAPTURE(formula.name, compiled);
  CHECK(error_of_training(formula, {}, compiled, 40003) < 1e-5);
  CHECK(error_of_training(formula, {.clip_norm = 20}, compiled, 37) < 1e-5);
  CHECK(error_of_training(formula, {.micro_batches = 3, .loss_scale = 1024}, compiled, 37) < 1e-5);
}

TEST_CASE("Adam stays exact over thousands of steps, and leaves an empty weight alone") {
  const Array w = parameter(zeros({}));
  const Array empty = parameter(zeros({0}));
  optim::Adam adam({{"w", w}, {"empty", empty}}, {.learning_rate = 0x1p-10});
  const auto step = compile([&] { adam.minimize(3 * w); });
  for (int number = 0; number < 3000; ++number) step();
  // With a constant gradient, the corrected averages are g and g², so each step is the rate.
  CHECK(relative_error(values(w), {-3000 * 0x1p-10}) < 1e-4);
}

TEST_CASE("a step that overflows float16 does not count as one of Adam's") {
  const bool compiled = GENERATE(false, true);
  const Array w = parameter(zeros({}));
  optim::Adam adam({{"w", w}}, {.learning_rate = 0.125});
  std::function<void()> step = [&] { adam.minimize(astype(astype(w, DType::float16), DType::float32) * 2); };
  if (compiled) step = compile(step);
  for (int number = 0; number < 3; ++number) step();
  CHECK(adam.dynamic_loss_scale().item<float>() == 16384);
  CHECK(relative_error(values(w), {-0.125}) < 1e-5);
}

TEST_CASE("ranks train with each optimiser as one does with their whole batch") {
  const Formula formula = GENERATE(from_range(formulas()));
  const bool compiled = GENERATE(false, true);
  CAPTURE(formula.name, compiled);
  const auto train = [&](const parallel::Communicator& world) {
    nn::Sequential net(nn::Linear(4, 6), nn::Tanh(), nn::Linear(6, 3));
    Generator random(2);
    nn::initialize(net, [&](const Shape& shape) { return random.array(shape); });
    optim::Optimizer optimizer = formula.make(
        {{.parameters = net.parameters("0"), .rate_factor = 2}, {.parameters = net.parameters("2")}},
        {.clip_norm = 1});
    distribute(net, optimizer, world, {.bucket_bytes = 64});
    std::function<void(const Array&)> step = [&](const Array& x) {
      optimizer.minimize(mean(square(net(x))));
    };
    if (compiled) step = compile(step);
    for (int number = 0; number < 4; ++number) {
      const Floats batch = values(random.array({6, 4}));
      const std::int64_t rows = 6 / world.size();
      step(array(std::span(batch).subspan(world.rank() * rows * 4, rows * 4), {rows, 4}));
    }
    return values(net(ones({1, 4})));
  };
  const Floats alone = train({});
  std::array<Floats, 2> replicas;
  parallel::launch([&](const parallel::Communicator& world) { replicas.at(world.rank()) = train(world); },
                   {.devices = {cpu(0), cpu(1)}});
  CHECK(replicas[0] == replicas[1]);
  CHECK(relative_error(replicas[0], {alone.begin(), alone.end()}) < 1e-5);
}

TEST_CASE("an optimiser's wrong settings are shown") {
  const std::vector<nn::Parameter> all = {{"w", parameter(ones({}))}};
  using Groups = std::vector<optim::Group>;
  check_throws([&] { optim::Adam(all, {.beta2 = 1}); }, {"Adam:", "beta2", "is 1"});
  check_throws([&] { optim::AdamW(all, {.epsilon = 0}); }, {"AdamW:", "epsilon", "is 0"});
  check_throws([&] { optim::AdamW(all, {.weight_decay = -1}); }, {"weight decay", "-1"});
  check_throws([&] { optim::RmsProp(all, {.alpha = -0.5}); }, {"RmsProp:", "alpha", "-0.5"});
  check_throws([&] { optim::Sgd(Groups{{all, -2}}); }, {"rate factor", "-2"});
  check_throws([&] { optim::Adam(Groups{{all}, {all}}); }, {R"("w" is in two groups)"});
}

}  // namespace
}  // namespace sluice::testing::adaptive_test
