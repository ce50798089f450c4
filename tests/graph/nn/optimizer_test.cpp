// What happens between a loss and the formula, against plain loops.
#include <sluice/sluice.h>

#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/support/mistakes.h"

namespace sluice::testing::optimizer_test {
namespace {

struct Pair : nn::Module {
  Array a = add_parameter("a", array({1, 2}, {2}));
  Array b = add_parameter("b", array({3}, {}));
  /// The gradients are x·a and x·b.
  Array forward(const Array& x) override { return x * (sum(square(a)) + square(b)) / 2; }
  [[nodiscard]] Floats weights() const { return {values(a)[0], values(a)[1], b.item<float>()}; }
};

TEST_CASE("micro-batches, clipping and loss scaling equal plain loops") {
  const bool compiled = GENERATE(false, true);
  const auto options = GENERATE(optim::StepOptions{.micro_batches = 3}, optim::StepOptions{.clip_norm = 5},
                                optim::StepOptions{.loss_scale = 256}, optim::StepOptions{2, 5, 16});
  Pair model;
  optim::Sgd sgd(model.parameters(), {.learning_rate = 0.1, .weight_decay = 0.5}, options);
  const auto accumulate = compile([&](const Array& x) { sgd.accumulate(model(x)); });
  const auto minimize = compile([&](const Array& x) { sgd.minimize(model(x)); });
  std::vector<double> expected{1, 2, 3};
  for (const double first : {4.0, 0.25, 3.0}) {
    for (int micro = 1; micro < options.micro_batches; ++micro) {
      compiled ? accumulate(full({}, first + micro)) : sgd.accumulate(model(full({}, first + micro)));
    }
    compiled ? minimize(full({}, first)) : sgd.minimize(model(full({}, first)));

    const double slope = first + ((options.micro_batches - 1) / 2.0);
    const double norm = slope * std::hypot(expected[0], expected[1], expected[2]);
    const double shrink = options.clip_norm > 0 ? std::min(1.0, options.clip_norm / norm) : 1;
    for (double& weight : expected) weight -= 0.1 * weight * ((slope * shrink) + 0.5);
    CHECK(relative_error(model.weights(), expected) < (on_real_gpu() ? 1e-3 : 1e-6));
  }
}

TEST_CASE("a step with fewer or more micro-batches than usual follows their mean") {
  const bool compiled = GENERATE(false, true);
  const Array w = parameter(zeros({}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1}, {.micro_batches = 4});
  std::function<void(const Array&)> accumulate = [&](const Array& x) { sgd.accumulate(x * w); };
  std::function<void(const Array&)> minimize = [&](const Array& x) { sgd.minimize(x * w); };
  if (compiled) {
    accumulate = compile(accumulate);
    minimize = compile(minimize);
  }
  double expected = 0;
  for (const int count : {2, 7, 1, 4}) {
    for (int slope = 1; slope < count; ++slope) accumulate(full({}, slope));
    minimize(full({}, count));
    expected -= (count + 1) / 2.0;
    CHECK(relative_error(values(w), {expected}) < 1e-6);
  }
}

TEST_CASE("a step is skipped whole if scaled gradients overflow, or a micro-batch's loss is NaN") {
  Pair model;
  optim::Sgd scaled(model.parameters(), {}, {.loss_scale = 1e30});
  scaled.minimize(model(full({}, 1e20)));
  CHECK(model.weights() == Floats{1, 2, 3});

  optim::Sgd sgd(model.parameters(), {.learning_rate = 0.5}, {.micro_batches = 2});
  for (const float x : {NAN, 1.0F}) {
    sgd.accumulate(model(full({}, x)));
    sgd.minimize(model(ones({})));
  }
  CHECK(model.weights() == Floats{0.5, 1, 1.5});
}

TEST_CASE("the steps that clipping skips are counted") {
  const bool compiled = GENERATE(false, true);
  const Array w = parameter(ones({}));
  optim::Sgd sgd({{"w", w}}, {}, {.clip_norm = 1});
  std::function<void(const Array&)> step = [&](const Array& x) { sgd.minimize(sqrt(w * x)); };
  if (compiled) step = compile(step);
  for (const double x : {0, 1, 0, 0, 4}) step(full({}, x));
  CHECK(sgd.skipped_steps().item<std::int64_t>() == 3);
}

TEST_CASE("a parameter is not updated while the backward pass still needs a detached alias of it") {
  const bool compiled = GENERATE(false, true);
  Pair model;
  optim::Sgd sgd(model.parameters(), {.learning_rate = 1});
  const auto step = [&] {
    const Array early = sum(model.a * detach(model.b));
    sgd.minimize(early + model.b);
  };
  compiled ? compile(step)() : step();
  CHECK(model.weights() == Floats{-2, -1, 2});
}

TEST_CASE("a loss of another model is refused") {
  Pair model;
  Pair other;
  optim::Sgd sgd(model.parameters());
  check_throws([&] { sgd.minimize(other(ones({}))); }, {"none of the optimiser's parameters"});
}

TEST_CASE("a step's options are checked") {
  Pair model;
  check_throws([&] { optim::Sgd(model.parameters(), {}, {.micro_batches = 0}); }, {"at least 1 micro-batch"});
  check_throws([&] { optim::Sgd(model.parameters(), {}, {.clip_norm = -1}); }, {"norm"});
  check_throws([&] { optim::Sgd(model.parameters(), {}, {.loss_scale = 0}); }, {"loss scale"});
  check_throws([&] { optim::Sgd(model.parameters()).accumulate(model(ones({}))); }, {"micro_batches"});
}

}  // namespace
}  // namespace sluice::testing::optimizer_test
