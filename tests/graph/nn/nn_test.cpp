// Layers, and training with Sgd.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::nn_test {
namespace {

using Names = std::vector<std::string>;

template <typename Named>
Names names_of(const std::vector<Named>& all) {
  Names names;
  for (const Named& each : all) names.push_back(each.name);
  return names;
}

struct Residual : nn::Module {
  Array gain = add_parameter("gain", ones({}));
  nn::Linear& inner = add("inner", nn::Linear(4, 4));
  Array forward(const Array& x) override { return x + (gain * inner(x)); }
  using Module::add_buffer;
};

nn::Sequential small_network() {
  seed(1);
  return nn::Sequential(nn::Conv2d(3, 16, 3, {.padding = 1}), nn::BatchNorm(16), nn::Tanh(), nn::AvgPool2d(),
                        nn::Flatten(), nn::Linear(64, 5));
}

TEST_CASE("a module lists its arrays by path, and its mode reaches its children") {
  nn::Sequential built(nn::Relu(), nn::BatchNorm(4, {.fix_gamma = true}));
  const Residual& block = built.append("block", Residual());
  nn::Sequential net = std::move(built);
  const std::vector<nn::Parameter> parameters = net.parameters();
  CHECK(names_of(parameters) ==
        Names{"1.gamma", "1.beta", "block.gain", "block.inner.weight", "block.inner.bias"});
  CHECK(names_of(net.buffers()) == Names{"1.running_mean", "1.running_variance"});
  for (const nn::Parameter& each : parameters) {
    CAPTURE(each.name);
    CHECK(each.options.trainable == (each.name != "1.gamma"));
    CHECK(each.options.decay == !(each.name.ends_with("beta") || each.name.ends_with("bias")));
  }
  CHECK(block.inner.training());
  net.eval();
  CHECK_FALSE(block.inner.training());
  CHECK(net(ones({2, 4})).shape() == Shape{2, 4});
}

TEST_CASE("layers compute what their operators do") {
  Generator generator(1);
  const Array x = generator.array({2, 3, 6, 6});
  const auto randomised = [&](const nn::Module& layer) {
    std::vector<Array> arrays;
    for (nn::Parameter& each : layer.parameters())
      arrays.push_back(each.value.assign(generator.array(each.value.shape())));
    return arrays;
  };
  nn::Conv2d conv(3, 4, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}});
  const std::vector<Array> c = randomised(conv);
  CHECK(c[0].shape() == Shape{4, 3, 3, 2});
  CHECK(values(conv(x)) ==
        values(conv2d(x, c[0], {.stride = {2, 1}, .padding = {1, 0}}) + reshape(c[1], {4, 1, 1})));
  nn::Linear dense(108, 2);
  const std::vector<Array> d = randomised(dense);
  CHECK(values(dense(nn::Flatten()(x))) == values(linear(flatten(x), d[0], d[1])));
  nn::BatchNorm norm(3, {.momentum = 0.5, .epsilon = 0.25});
  const std::vector<Array> n = randomised(norm);
  const BatchNormState state{n[0], n[1], zeros({3}), ones({3})};
  for (const bool training : {true, false}) {
    norm.train(training);
    CHECK(values(norm(x)) ==
          values(batch_norm(x, state, {.training = training, .momentum = 0.5, .epsilon = 0.25})));
  }
  CHECK(values(nn::MaxPool2d({.window = 3})(x)) == values(max_pool2d(x, {.window = 3})));
  CHECK(values(nn::AvgPool2d({.window = 3})(x)) == values(avg_pool2d(x, {.window = 3})));
  CHECK(values(nn::GlobalAvgPool2d()(x)) == values(global_avg_pool2d(x)));
  CHECK(values(nn::Sequential(nn::Tanh(), nn::Relu())(x)) == values(relu(tanh(x))));
  CHECK(names_of(nn::Linear(1, 1, {.bias = false}).parameters()) == Names{"weight"});
  CHECK(names_of(nn::Conv2d(1, 1, 1, {.bias = false}).parameters()) == Names{"weight"});
}

TEST_CASE("weights start with variance 2 / fan-in, and biases at zero") {
  seed(1);
  for (const auto& parameters : {nn::Linear(90, 400).parameters(), nn::Conv2d(10, 400, 3).parameters()}) {
    CHECK(relative_error(values(mean(square(parameters[0].value))), {2.0 / 90}) < 0.03);
    CHECK(values(parameters[1].value) == Floats(400, 0));
  }
}

TEST_CASE("a layer's mistake names the line that called it") {
  nn::Sequential net = small_network();
  Residual block;
  check_throws([&] { net(zeros({2, 5, 4, 4})); }, {"conv2d:", "(2, 5, 4, 4)", "(16, 3, 3, 3)"});
  check_throws([&] { net(zeros({2, 3, 6, 6})); }, {"linear:", "(2, 144)", "(5, 64)"});
  check_throws([&] { nn::BatchNorm(2)(zeros({2, 3})); }, {"batch_norm:", "(2, 3)", "(2)"});
  check_throws([&] { nn::MaxPool2d()(zeros({2, 3})); }, {"max_pool2d:", "(2, 3)"});
  check_throws([&] { nn::Linear(-1, 2); }, {"-1"});
  check_throws([&] { block.add_buffer("gain", ones({})); }, {"gain"});
  check_throws([&] { block.add_buffer("a.b", ones({})); }, {"a.b"});
  check_throws([&] { net.append("0", nn::Relu()); }, {"0"});
}

TEST_CASE("Sgd follows MXNet's formula, while its rate changes") {
  const bool compiled = GENERATE(false, true);
  const bool nesterov = GENERATE(false, true);
  CAPTURE(compiled, nesterov);
  const std::vector<nn::Parameter> parameters = {{"decayed", parameter(ones({}))},
                                                 {"spared", parameter(ones({})), {.decay = false}},
                                                 {"frozen", parameter(ones({})), {.trainable = false}}};
  optim::Sgd sgd(parameters, {.momentum = 0.9, .weight_decay = 0.3, .nesterov = nesterov});
  std::function<void()> step = [&] {
    sgd.minimize(square(parameters[0].value) + square(parameters[1].value) + parameters[2].value);
  };
  if (compiled) step = compile(step);

  std::array weights{1.0, 1.0, 1.0};
  std::array velocities{0.0, 0.0};
  for (const double rate : {0.1, 0.1, 0.02, 0.0, 0.05}) {
    sgd.set_learning_rate(rate);
    CHECK(sgd.learning_rate() == rate);
    step();
    for (std::size_t i = 0; i < 2; ++i) {
      const double descent = rate * (i == 0 ? 2.3 : 2) * weights[i];
      velocities[i] = (0.9 * velocities[i]) - descent;
      weights[i] += nesterov ? (0.9 * velocities[i]) - descent : velocities[i];
    }
  }
  for (std::size_t i = 0; i < 3; ++i) CHECK(relative_error(values(parameters[i].value), {weights[i]}) < 1e-5);
}

TEST_CASE("Sgd updates a parameter that is listed twice only once") {
  const Array w = parameter(ones({}));
  optim::Sgd({{"a", w}, {"b", w}}, {.learning_rate = 0.25}).minimize(w * 1);
  CHECK(w.item<float>() == 0.75F);
}

TEST_CASE("one bad batch does not cost the weights") {
  const int mode = GENERATE(0, 1, 2);
  CAPTURE(mode);
  Generator generator(1);
  const Array x = generator.array({2, 3, 4, 4});
  const Array labels = generator.labels(2, 5);
  const auto train = [&](bool with_bad_batches) {
    nn::Sequential net = small_network();
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1});
    std::function<void(const Array&, const Array&)> step = [&](const Array& images, const Array& truth) {
      sgd.minimize(cross_entropy(net(images), truth));
    };
    if (mode > 0) step = compile(step, {.merge_nodes = mode == 1});
    step(x, labels);
    if (with_bad_batches) {
      step(x, array(std::vector<std::int64_t>{1, 77}, {2}));
      step(x * std::nan(""), labels);
    }
    step(x, labels);
    if (with_bad_batches)
      CHECK_THAT(error_of([] { wait_all(); }), Catch::Matchers::ContainsSubstring("label 77"));
    return net.parameters();
  };
  const std::vector<nn::Parameter> disturbed = train(true);
  const std::vector<nn::Parameter> clean = train(false);
  for (std::size_t i = 0; i < clean.size(); ++i) {
    CAPTURE(clean[i].name);
    // Adding 1 excuses the bias before the batch norm, which is nothing but rounding.
    CHECK(relative_error(disturbed[i].value + 1, clean[i].value + 1) < 1e-5);
  }
}

TEST_CASE("a value that is not finite leaves its channel's running statistics alone") {
  const float bad = GENERATE(std::nanf(""), HUGE_VALF);
  const DType dtype = GENERATE(DType::float32, DType::float64);
  CAPTURE(bad, dtype);
  const BatchNormState state{ones({2}), zeros({2}), full({2}, 5), full({2}, 7)};
  batch_norm(astype(array({bad, 1, 0, 3}, {2, 2}), dtype), state, {.momentum = 0.5});
  CHECK(values(state.running_mean) == Floats{5, 3.5});
  CHECK(values(state.running_variance) == Floats{7, 4.5});
}

TEST_CASE("a trained batch norm gives one result at any batch size, on any device") {
  Generator generator(1);
  nn::Sequential net = small_network();
  optim::Sgd sgd(net.parameters(), {.learning_rate = 0.05});
  const auto step = compile([&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(net(x), y)); });
  for (int i = 0; i < 10; ++i) step(generator.array({8, 3, 4, 4}) + 2, generator.labels(8, 5));
  net.eval();

  const Device device = default_device();
  set_default_device(cpu());
  nn::Sequential loaded = small_network();
  set_default_device(device);
  for (std::size_t i = 0; i < net.parameters().size(); ++i)
    loaded.parameters()[i].value.assign(net.parameters()[i].value);
  for (std::size_t i = 0; i < net.buffers().size(); ++i)
    loaded.buffers()[i].value.assign(net.buffers()[i].value);
  loaded.eval();

  const Array batch = generator.array({5, 3, 4, 4}) + 2;
  const Floats pixels = values(batch);
  std::vector<double> one_by_one;
  for (std::size_t i = 0; i < 5; ++i) {
    for (const float score :
         values(loaded(array(std::span(pixels).subspan(i * 48, 48), {1, 3, 4, 4}, cpu()))))
      one_by_one.push_back(score);
  }
  CHECK(relative_error(values(net(batch)), one_by_one) < convolution_tolerance());
  CHECK(relative_error(values(compile([&](const Array& x) { return net(x); })(batch)), one_by_one) <
        convolution_tolerance());
}

}  // namespace
}  // namespace sluice::testing::nn_test
