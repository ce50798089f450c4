// A predictor's own kernels, in float32 and in 8 bits.
#include <hwy/targets.h>
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "tests/graph/inference/predictor_networks.h"
#include "tests/support/dump.h"

namespace sluice::testing::packed_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Arrays = std::vector<Array>;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Where oneDNN is held to AVX2, so are our own loops, whose panels are then narrower.
[[maybe_unused]] const bool is_held_to_avx2 = []() noexcept {
  const char* isa = std::getenv("ONEDNN_MAX_CPU_ISA");  // NOLINT(concurrency-mt-unsafe): before main
  if (isa == nullptr || std::string_view(isa) != "AVX2") return false;
  hwy::DisableTargets(HWY_AVX2 - 1);
  return true;
}();

struct Layer {
  Shape x;
  Shape weight;
  Conv2dOptions options{};
};

/// Seeded sizes around the edges of blocks, panels, chunks and tiles.
std::vector<Layer> layers(std::size_t count) {
  std::vector<Layer> all{{{1, 16, 10, 11}, {16, 16, 3, 3}, {.padding = 1}},
                         {{3, 32, 23, 18}, {80, 32, 3, 3}, {.padding = 1}},
                         {{1, 144, 14, 14}, {128, 144, 3, 3}, {.padding = 1}},
                         {{2, 3, 40, 37}, {64, 3, 7, 7}, {.stride = 2, .padding = 3}},
                         {{2, 70, 13, 13}, {150, 70, 1, 1}},
                         {{2, 1, 9, 9}, {40, 1, 4, 4}, {.padding = 1}},
                         {{2, 24, 9, 9}, {24, 1, 3, 3}, {.padding = 1, .groups = 24}},
                         {{3, 3, 7, 9}, {111, 1, 4, 4}, {.stride = {3, 1}, .padding = {0, 1}, .groups = 3}},
                         {{9, 5, 1, 1}, {1, 5, 1, 1}}};
  Generator random(1);
  const auto within = [&](int low, int high) { return low + static_cast<int>(random.below(high - low + 1)); };
  while (all.size() < count) {
    const int groups = random.below(3) == 0 ? within(2, 5) : 1;
    const std::int64_t channels = within(1, random.below(2) == 0 ? 4 : 40);
    all.push_back({{within(1, 3), groups * channels, within(7, 20), within(7, 20)},
                   {std::int64_t{groups} * within(1, random.below(2) == 0 ? 4 : 70), channels, within(1, 4),
                    within(1, 4)},
                   {.stride = {within(1, 3), within(1, 3)},
                    .padding = {within(0, 2), within(0, 2)},
                    .dilation = {within(1, 2), within(1, 2)},
                    .groups = groups}});
  }
  return all;
}

/// In float64, which runs as plain loops.
Array plainly(const Predictor::Function& function, const Arrays& inputs) {
  Arrays wide;
  for (const Array& input : inputs) wide.push_back(astype(input, DType::float64));
  return function(wide)[0];
}

double root_mean_square(const Array& x) { return std::sqrt(mean(x * x).item<double>()); }

double noise(const Array& actual, const Array& expected) {
  return root_mean_square(actual - expected) / root_mean_square(expected);
}

void check_float32(std::size_t count) {
  const OnDevice host(cpu());
  Generator random(2);
  int variant = 0;
  for (const Layer& layer : layers(count)) {
    CAPTURE(layer.x, layer.weight, layer.options.groups, ++variant);
    const Array weight = random.array(layer.weight);
    const Array bias = random.array({layer.weight[0], 1, 1});
    const auto function = [&](const Arrays& in) {
      const Array addend = in[1] * 2;  // which the result may be written over
      Array y = conv2d(in[0], weight, layer.options);
      if (variant % 2 == 0) y = y + bias;
      if (variant % 3 != 0) y = y + (variant % 3 == 1 ? in[1] : addend);
      return Arrays{variant % 5 < 3 ? relu(y) : y, conv2d(y, ones({1, layer.weight[0], 1, 1}))};
    };
    const auto fused = [&](const Arrays& in) { return Arrays{function(in)[0]}; };
    const Array x = random.array(layer.x);
    const Arrays inputs{x, random.array(conv2d(x, weight, layer.options).shape())};
    const Array expected = plainly(function, inputs);
    CHECK(relative_error(Predictor(fused, inputs)(inputs)[0], expected) < 5e-5);
    CHECK(relative_error(Predictor(function, inputs)(inputs)[0], expected) < 5e-5);
  }
}

TEST_CASE("packed convolutions agree with plain loops, with a bias, a sum and a ReLU", "[kernels]") {
  check_float32(30);
}

TEST_CASE("packed matrix products agree with plain loops", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(3);
  for (const std::int64_t rows : {1, 2, 3, 4, 5, 7, 250}) {
    const Array first = random.array({33, 100 + rows});
    const Array second = random.array({33, 100 + rows});
    const Array bias = random.array({33});
    const auto function = [&](const Arrays& in) {
      return Arrays{relu(linear(relu(matmul(in[0], first)), second, bias) + in[0])};
    };
    const Arrays inputs{random.array({rows, 33})};
    const Predictor predictor(function, inputs);
    CHECK(occurrences(predictor.dump(), "packed=1") == 2);
    CHECK(relative_error(predictor(inputs[0]), plainly(function, inputs)) < 1e-5);
    CHECK(noise(Predictor::quantized(function, {inputs})(inputs[0]), plainly(function, inputs)) < 0.04);
  }
}

TEST_CASE("a predictor's ReLU and max pooling keep a NaN", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(4);
  const Array weight = random.array({21, 2, 1, 1});
  const auto function = [&](const Arrays& in) {
    return Arrays{
        max_pool2d(relu(conv2d(in[0], weight)), {.window = 3, .stride = 2, .padding = 1, .ceil_mode = true})};
  };
  Floats pixels = values(random.array({2, 2, 8, 7}));
  pixels[17] = kNan;
  const Arrays inputs{array(pixels, {2, 2, 8, 7})};
  CHECK(relative_error(Predictor(function, inputs)(inputs[0]), function(inputs)[0]) < 1e-6);
}

void check_8_bit(std::size_t count) {
  const OnDevice host(cpu());
  Generator random(5);
  int variant = 0;
  for (const Layer& layer : layers(count)) {
    CAPTURE(layer.x, layer.weight, layer.options.groups, ++variant);
    const std::int64_t filters = layer.weight[0];
    const Array weight = random.array(layer.weight);
    const Array bias = random.array({filters, 1, 1});
    const Array identity = reshape(eye(filters), {filters, filters, 1, 1});
    const auto function = [&](const Arrays& in) {
      Array y = conv2d(in[0], weight, layer.options) + bias;
      if (variant % 3 != 0) y = y + in[1];
      if (variant % 5 < 3) y = relu(y);
      return Arrays{variant % 7 < 5 ? conv2d(y, identity) : y};
    };
    const Array x = variant % 2 == 0 ? random.array(layer.x) : abs(random.array(layer.x));
    const Array addend = random.array(conv2d(x, weight, layer.options).shape());
    const Arrays inputs{x, variant % 3 == 1 ? addend : abs(addend)};
    const Array expected = plainly(function, inputs);
    // A ReLU may leave next to nothing of the sums, to which the error is proportional.
    const double size =
        std::max(root_mean_square(expected), root_mean_square(conv2d(x, weight, layer.options)));
    CHECK(root_mean_square(Predictor::quantized(function, {inputs})(inputs)[0] - expected) < 0.04 * size);
  }
}

TEST_CASE("pooling and concatenation keep images channels-last, in each code", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(8);
  const Array first = random.array({37, 6, 1, 1});
  const Array second = random.array({9, 37, 1, 1});
  const Array third = random.array({5, 9 + 9 + 37, 1, 1});
  for (const bool rectified : {false, true}) {
    const auto function = [&](const Arrays& in) {
      const Array y = rectified ? relu(conv2d(in[0], first)) : conv2d(in[0], first);
      const Array largest = max_pool2d(y, {.window = {3, 2}, .stride = 2, .padding = 1});
      const Array average =
          avg_pool2d(y, {.window = {3, 2}, .stride = 2, .padding = 1, .count_padding = rectified});
      const Array joined = concatenate({conv2d(largest, second), average, conv2d(average, second)}, 1);
      return Arrays{concatenate({conv2d(joined, third), conv2d(joined * 2, third)}, 2)};
    };
    const Arrays inputs{random.array({2, 6, 9, 8})};
    const Predictor predictor(function, inputs);
    CHECK(occurrences(predictor.dump(), "by channels-last") == 1);
    CHECK(relative_error(predictor(inputs[0]), plainly(function, inputs)) < 1e-5);
    CHECK(noise(Predictor::quantized(function, {inputs})(inputs[0]), plainly(function, inputs)) < 0.04);
  }
}

TEST_CASE("8-bit convolutions stay close to plain loops, from and to each code", "[kernels]") {
  check_8_bit(60);
}

TEST_CASE("both hold for many more layers", "[.exhaustive]") {
  check_float32(600);
  check_8_bit(1500);
}

TEST_CASE("8-bit sums do not saturate, and each filter has its own step", "[kernels]") {
  const OnDevice host(cpu());
  const Array sizes = array(Floats{1, -1, 1e-4F, -1e4F, 0}, {5, 1, 1, 1});
  for (const int window : {1, 3}) {
    const Array weight = ones({5, 64, window, window}) * sizes;
    const auto function = [&](const Arrays& in) { return Arrays{conv2d(in[0], weight)}; };
    for (const float lowest : {0.0F, -1.0F}) {
      const Array x = ones({1, 64, window, window});
      const Predictor predictor = Predictor::quantized(function, {{x}, {x * lowest}});
      const Floats results = values(predictor(x));
      for (std::size_t filter = 0; filter < results.size(); ++filter) {
        const float exact = values(sizes)[filter] * static_cast<float>(x.size());
        CHECK(std::abs(results[filter] - exact) <= 0.015F * std::abs(exact));
      }
      // What lies beyond the calibration is cut off, and does not wrap around.
      CHECK(relative_error(predictor(x * 1e12), predictor(x)) < 0.04);
    }
  }
}

TEST_CASE("a quantised network keeps 8 bits between its layers, at any size", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(7);
  nn::Sequential model = residual_network(random);
  const Arrays inputs{random.array({8, 3, 16, 16}), random.array({1, 3, 16, 16}),
                      random.array({3, 3, 21, 30})};
  Arrays expected;
  for (const Array& x : inputs) expected.push_back(evaluated(model, x));
  const Predictor predictor =
      Predictor::quantized(model, {random.array({4, 3, 16, 16}), random.array({1, 3, 24, 24})});
  for (nn::Parameter& each : model.parameters()) {
    const NoGrad constant;
    each.value.assign(zeros(each.value.shape()));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) CHECK(noise(predictor(inputs[i]), expected[i]) < 0.04);

  const std::string plan = predictor.dump();
  CAPTURE(plan);
  CHECK(occurrences(plan, "int8_conv2d") == 7);
  CHECK(occurrences(plan, "requantize{to=") == 2);  // the images, and the pooled features
  CHECK(occurrences(plan, "requantize") == 4);      // and the two batch norms that follow a sum
  CHECK(predictor(zeros({0, 3, 16, 16})).shape() == Shape{0, 10});
}

TEST_CASE("calibration gives up a rare outlier for a finer step, unless told not to") {
  const OnDevice host(cpu());
  Generator random(7);
  const Array weight = ones({1, 1});
  const auto function = [&](const Arrays& in) { return Arrays{matmul(in[0], weight)}; };
  const Array outlier = full({1, 1}, 10);
  const std::vector<Arrays> batches{{random.array({400000, 1})}, {outlier}};
  const Predictor predictor = Predictor::quantized(function, batches);
  CHECK(predictor(outlier).item<float>() < 8);
  CHECK(predictor(outlier).item<float>() >= 5);
  const Predictor whole = Predictor::quantized(function, batches, {.clip_outliers = false});
  CHECK(std::abs(whole(outlier).item<float>() - 10) < 0.25);
}

TEST_CASE("a layer whose outliers would spoil the outputs stays in float32") {
  const OnDevice host(cpu());
  Generator random(8);
  const Array weight = random.array({16, 16});
  // The second layer undoes the first's one huge feature, as language models do.
  const Array gains = where(arange(16) == 3, 1000, ones({16}));
  const Array magnifying = weight * gains;
  const Array shrinking = weight / expand_dims(gains, 1);
  const auto function = [&](const Arrays& in) {
    return Arrays{matmul(relu(matmul(in[0], magnifying)), shrinking)};
  };
  const Array x = random.array({200, 16});
  const Array expected = function({x})[0];
  const auto error_with = [&](const QuantizeOptions& options, std::size_t layers) {
    const Predictor predictor = Predictor::quantized(function, {{x}}, options);
    CHECK(occurrences(predictor.dump(), "int8_") == layers);
    return root_mean_square(predictor(x) - expected) / root_mean_square(expected);
  };
  CHECK(error_with({.max_error = INFINITY}, 2) > 0.5);
  CHECK(error_with({}, 1) < 0.05);
  CHECK(error_with({.max_error = 1e-4}, 0) < 1e-5);
}

TEST_CASE("calibration does not depend on how the samples are cut into batches") {
  const OnDevice host(cpu());
  Generator random(9);
  const Array weight = ones({1, 1});
  const auto function = [&](const Arrays& in) { return Arrays{matmul(in[0], weight)}; };
  const Arrays parts{random.array({90000, 1}), random.array({20, 1}) * 1.4, random.array({9, 1}) * 0.1};
  const Array x = random.array({100, 1}) * 2;
  const Floats whole = values(Predictor::quantized(function, {{concatenate(parts, 0)}})(x));
  CHECK(values(Predictor::quantized(function, {{parts[0]}, {parts[1]}, {parts[2]}})(x)) == whole);
  CHECK(values(Predictor::quantized(function, {{parts[2]}, {parts[1]}, {parts[0]}})(x)) == whole);
}

TEST_CASE("a NaN or an infinity never becomes an 8-bit number", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(10);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Array weight = random.array({7, 7});
  const auto inner = [&](const Arrays& in) {
    return Arrays{matmul(relu(matmul(in[0], weight) + in[1]), weight)};
  };
  const auto last = [&](const Arrays& in) { return Arrays{relu(matmul(in[0], weight) + in[1])}; };
  const Array x = random.array({5, 7});
  const Predictor deep = Predictor::quantized(inner, {{x, x}});
  const Predictor shallow = Predictor::quantized(last, {{x, x}});
  for (const float bad : {kNan, kInfinity, -kInfinity}) {
    for (const std::size_t place : {0, 34}) {
      CAPTURE(bad, place);
      Floats numbers = values(x);
      numbers[place] = bad;
      const Array spoilt = array(numbers, x.shape());
      for (const Arrays& inputs : {Arrays{spoilt, x}, Arrays{x, spoilt}})
        CHECK_THAT(error_of([&] { deep(inputs)[0].wait(); }), ContainsSubstring("a NaN or an infinity"));
      // This sum stays in float32.
      CHECK(relative_error(shallow({x, spoilt})[0], plainly(last, {x, spoilt})) < 0.04);
    }
  }
  CHECK(noise(deep({x, x})[0], plainly(inner, {x, x})) < 0.04);
  CHECK(relative_error(deep({x * 3e38, x})[0], deep({x * 1e12, x})[0]) == 0);
}

TEST_CASE("quantising says what it cannot do") {
  if (default_device().is_gpu()) {
    nn::Linear model(4, 2);
    CHECK_THAT(error_of([&] { Predictor::quantized(model, {ones({1, 4})}); }),
               ContainsSubstring("on the CPU"));
  }
  const OnDevice host(cpu());
  nn::Linear model(4, 2);
  nn::Relu bare;
  const Array x = ones({2, 4});
  CHECK_THAT(error_of([&] { Predictor::quantized(model, {}); }), ContainsSubstring("at least one"));
  CHECK_THAT(error_of([&] { Predictor::quantized(model, {x, ones({0, 4})}); }),
             ContainsSubstring("empty input"));
  CHECK_THAT(error_of([&] { Predictor::quantized(bare, {x}); }), ContainsSubstring("no float32 convolution"));
  CHECK_THAT(error_of([&] { Predictor::quantized(model, {x, x * kNan}); }),
             ContainsSubstring("batch 2: a NaN"));
  const auto branches = [&](const Arrays& in) {
    return Arrays{in[0].shape()[0] == 2 ? model(in[0]) : in[0]};
  };
  CHECK_THAT(error_of([&] { Predictor::quantized(branches, {{x}})(ones({3, 4})); }),
             ContainsSubstring("other layers"));
}

}  // namespace
}  // namespace sluice::testing::packed_test
