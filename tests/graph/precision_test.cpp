#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/support/networks.h"

namespace sluice::testing::precision_test {
namespace {

TEST_CASE("mixed precision lowers products, raises sums, and leaves weights and gradients in float32") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  nn::Sequential net(nn::Conv2d(2, 4, 3), nn::BatchNorm(4), nn::Relu(), nn::MaxPool2d(), nn::Flatten(),
                     nn::Linear(4, 3));
  const Array x = randn({5, 2, 4, 4});
  const auto compiled = compile([&](const Array& images) { return net(images); });
  CHECK(compiled(x).dtype() == DType::float32);
  const MixedPrecision mixed(dtype);
  CHECK(compiled(x).dtype() == dtype);
  const Array scores = net(x);
  CHECK(scores.dtype() == dtype);
  for (const Array& wide :
       {sum(scores), mean(scores), exp(scores), log(scores), cross_entropy(scores, zeros({5}))}) {
    CHECK(wide.dtype() == DType::float32);
  }
  for (const nn::Parameter& each : net.parameters())
    CHECK(grad(sum(net(x)), {each.value})[0].dtype() == DType::float32);
  const MixedPrecision off(DType::float32);
  CHECK(net(x).dtype() == DType::float32);
  CHECK(error_of([] { const MixedPrecision wrong(DType::int64); }).find("but got int64") !=
        std::string::npos);
}

TEST_CASE("training in 16 bits stays near float32's path, but is not on it") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  const bool eager = GENERATE(false, true);
  const Floats start = train_mixed_network({.steps = 0});
  const Floats wide = train_mixed_network({.steps = 1});
  const Floats narrow = train_mixed_network({.dtype = dtype, .eager = eager, .steps = 1});
  double miss = 0;
  double move = 0;
  for (std::size_t i = 0; i < start.size(); ++i) {
    miss += std::pow(narrow[i] - wide[i], 2);
    move += std::pow(wide[i] - start[i], 2);
  }
  CHECK(std::sqrt(miss / move) < 0.05);
  CHECK(std::sqrt(miss / move) > 1e-5);
}

/// One weight, whose loss is `slope` times it, through float16.
struct Line {
  explicit Line(bool eager, const optim::StepOptions& options = {})
      : sgd({{"w", weight, {}}}, {.learning_rate = 1}, options) {
    const auto minimize = [this](const Array& slope) { sgd.minimize(loss(slope)); };
    if (eager) {
      step = minimize;
    } else {
      step = [compiled = compile(minimize)](const Array& slope) { compiled(slope); };
    }
  }
  [[nodiscard]] Array loss(const Array& slope) const {
    const MixedPrecision mixed(DType::float16);
    return sum(matmul(weight, ones({1, 1}))) * slope;
  }
  [[nodiscard]] float scale() const { return sgd.dynamic_loss_scale().item<float>(); }

  Array weight = parameter(zeros({1, 1}));
  optim::Sgd sgd;
  std::function<void(const Array&)> step;
};

TEST_CASE("a gradient too small for float16 survives, unless scaling is turned off") {
  const bool eager = GENERATE(false, true);
  const Line scaled(eager);
  const Line unscaled(eager, {.loss_scale = 1});
  for (const Line* line : {&scaled, &unscaled}) line->step(full({}, 0x1p-30));
  CHECK(scaled.weight.item<float>() == -0x1p-30F);
  CHECK(unscaled.weight.item<float>() == 0);
}

TEST_CASE("an overflow skips the step and halves the scale") {
  const Line line(GENERATE(false, true));
  for (const float scale : {32768.0F, 16384.0F, 8192.0F}) {
    line.step(full({}, 4));
    CHECK(line.scale() == scale);
    CHECK(line.weight.item<float>() == 0);
  }
  line.step(full({}, 4));
  CHECK(line.scale() == 8192);
  CHECK(line.weight.item<float>() == -4);
  for (int step = 0; step < 20; ++step) line.step(full({}, 1e30));
  CHECK(line.scale() == 1);
}

TEST_CASE("the scale doubles after 2,000 good steps in a row", "[large]") {
  const Line line(false);
  const Array gentle = full({}, 0x1p-20);
  for (int step = 0; step < 10; ++step) line.step(gentle);
  line.step(full({}, 4));
  for (int step = 0; step < 1999; ++step) line.step(gentle);
  CHECK(line.scale() == 32768);
  line.step(gentle);
  line.step(gentle);
  CHECK(line.scale() == 65536);
}

TEST_CASE("a dynamic scale works with micro-batches and clipping") {
  Line line(GENERATE(false, true), {.micro_batches = 2, .clip_norm = 0.25});
  line.sgd.accumulate(line.loss(full({}, 0.0625)));
  line.step(full({}, 0.125));
  CHECK(line.weight.item<float>() == -0.09375F);
  line.sgd.accumulate(line.loss(full({}, 0.5)));
  line.step(full({}, 0.5));
  CHECK(line.weight.item<float>() == -0.34375F);
}

TEST_CASE("in deterministic mode, two runs give the same bits") {
  REQUIRE(numerics().deterministic);
  const Training how{
      .dtype = GENERATE(DType::float32, DType::bfloat16), .eager = GENERATE(false, true), .steps = 3};
  CHECK(train_mixed_network(how) == train_mixed_network(how));
}

}  // namespace
}  // namespace sluice::testing::precision_test
