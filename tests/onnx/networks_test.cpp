#include <catch2/generators/catch_generators_range.hpp>

#include "models/gpt.h"
#include "models/lstm.h"
#include "models/models.h"
#include "tests/onnx/support.h"

namespace sluice::testing::networks_test {
namespace {

/// Moves the scales and the biases off their starting values, which would hide a mix-up.
void stir(const nn::Module& module, Generator& generator) {
  for (nn::Parameter& each : module.parameters()) {
    if (each.value.rank() == 1) each.value += 0.2 * generator.array(each.value.shape());
  }
}

/// Results that hardly depend on the input would prove little.
void require_varied(const Array& scores) { REQUIRE(relative_error(take(scores, 0), take(scores, 1)) > 1e-2); }

TEST_CASE("each network of the zoo gives the same from its ONNX file", "[exports][large]") {
  const std::string name = GENERATE(from_range(models::names()));
  CAPTURE(name);
  const NoGrad no_grad;
  Generator generator(1);
  const std::int64_t side = name == "alexnet" ? 67 : 32;
  const auto images = [&](std::int64_t count) {
    return generator.array({count, 3, side, side}) + generator.array({count, 3, 1, 1});
  };
  nn::Sequential net = models::make(name, {.image_shape = {3, side, side}});
  stir(net, generator);
  for (int step = 0; step < 20 && !net.buffers().empty(); ++step) net(images(3));  // for the statistics

  const Exports folder;
  io::save_onnx(folder / (name + ".onnx"), net, images(2));
  net.eval();
  const Array one = images(1);
  const Array three = images(3);
  require_varied(net(three));
  Exports::check(folder / (name + ".onnx"), {{{one}, {net(one)}}, {{three}, {net(three)}}});
}

Array tokens_of(Generator& generator, std::int64_t batch) {
  return reshape(generator.labels(batch * 12, 20), {batch, 12});
}

TEST_CASE("the transformer gives the same from its ONNX file", "[exports]") {
  Generator generator(2);
  models::Gpt net(20, 12, {.layers = 2, .width = 32, .dropout = 0.1});
  nn::initialize(net, nn::init::normal(0.2));
  stir(net, generator);
  const Exports folder;
  io::save_onnx(folder / "gpt.onnx", net, tokens_of(generator, 2));
  net.eval();
  const Array one = tokens_of(generator, 1);
  const Array five = tokens_of(generator, 5);
  require_varied(net(five));
  Exports::check(folder / "gpt.onnx", {{{one}, {net(one)}}, {{five}, {net(five)}}});
}

TEST_CASE("the LSTM gives the same from its ONNX file, with its state", "[exports]") {
  const NoGrad no_grad;
  Generator generator(3);
  const auto make = [](int batch) {
    seed(5);
    return models::LstmModel(20, batch, {.hidden = 24, .embedding = 8, .dropout = 0.1}, {default_device()});
  };
  const Exports folder;
  make(2).save_onnx(folder / "lstm.onnx", {2, 12}, {});
  std::vector<Run> runs;
  for (const int batch : {1, 5}) {
    models::LstmModel net = make(batch);
    net.eval();
    net(tokens_of(generator, batch));  // leaves a state
    Run& run = runs.emplace_back(Arrays{tokens_of(generator, batch)});
    for (const nn::Buffer& state : net.carried()) run.inputs.push_back(copy(state.value));
    run.outputs = {net(run.inputs[0])};
    for (const nn::Buffer& state : net.carried()) run.outputs.push_back(state.value);
  }
  require_varied(runs[1].outputs[0]);
  Exports::check(folder / "lstm.onnx", runs);
}

/// Exports with the example's shape, and checks the file at each of the others.
void check_free_axes(const std::string& name, nn::Module& net,
                     const std::function<Array(const Array&)>& function,
                     const std::map<int, std::string>& axes, const std::vector<Array>& inputs) {
  CAPTURE(name);
  const NoGrad no_grad;
  net.eval();
  const Exports folder;
  io::save_onnx(folder / (name + ".onnx"), net, [&](const Arrays& in) { return Arrays{function(in[0])}; },
                {inputs[0]}, {.free_axes = {axes}});
  std::vector<Run> runs;
  for (const Array& input : inputs) runs.push_back({{input}, {function(input)}});
  Exports::check(folder / (name + ".onnx"), runs);
}

TEST_CASE("an exported sequence may have any length", "[exports]") {
  Generator generator(4);
  const auto tokens = [&](std::int64_t batch, std::int64_t length) {
    return reshape(generator.labels(batch * length, 20), {batch, length});
  };
  models::Gpt gpt(20, 16, {.layers = 2, .width = 32});
  nn::initialize(gpt, nn::init::normal(0.2));
  check_free_axes("free_gpt", gpt, std::ref(gpt), {{1, "sequence"}},
                  {tokens(2, 8), tokens(1, 1), tokens(3, 16), tokens(5, 5)});

  const Arrays steps{generator.array({2, 6, 8}), generator.array({1, 2, 8}), generator.array({3, 17, 8})};
  nn::Lstm lstm(8, 6);
  check_free_axes(
      "free_lstm", lstm, [&](const Array& x) { return lstm(swapaxes(x, 0, 1))(-1); }, {{1, "sequence"}},
      steps);
  nn::MultiHeadAttention attend(8, 2, {.causal = true});
  check_free_axes(
      "free_shifted", attend,
      [&](const Array& x) {
        const Array h = copy(attend(x));
        h(Slice{}, 0) = 0;
        return h(Slice{}, Slice{1}) - mean(x(Slice{}, Slice{.stop = -1}), {.axes = {1}, .keepdims = true});
      },
      {{1, "sequence"}}, steps);
}

// hub_test.py asks for this one by its tag.
TEST_CASE("an imported language model is fine-tuned, and exported with its free axes", "[.fine_tuned]") {
  io::Model model = io::load_onnx(io::testing::path_from("SLUICE_ONNX_LANGUAGE_MODEL"));
  const auto sentences = [](std::int64_t count, std::int64_t length) {
    return Arrays{randint(0, 1000, {count, length}), ones({count, length}, {DType::int64})};
  };
  const Arrays text = sentences(2, 12);
  optim::Adam optimizer(model.parameters(), {.learning_rate = 1e-4});
  const auto step = compile([&](const Array& tokens, const Array& mask) {
    const Array loss =
        cross_entropy(slice(model({tokens, mask})[0], 1, {.stop = -1}), slice(tokens, 1, {.start = 1}));
    optimizer.minimize(loss);
    return loss;
  });
  const auto first = step(text[0], text[1]).item<float>();
  step(text[0], text[1]);
  CHECK(step(text[0], text[1]).item<float>() < first - 1);

  const NoGrad no_grad;
  const Exports exports;
  const auto call = [&](const Arrays& inputs) { return model(inputs); };
  io::save_onnx(exports / "tuned.onnx", model, call, text,
                {.free_axes = {{{1, "sequence"}}, {{1, "sequence"}}}});
  const Arrays one = sentences(1, 1);
  const Arrays several = sentences(3, 37);
  Exports::check(exports / "tuned.onnx", {{one, model(one)}, {several, model(several)}});
}

TEST_CASE("a size that is computed from the sequence's length is exported right, or refused") {
  Generator generator(6);
  nn::Sequential none;
  const std::int64_t example = GENERATE(4, 6, 8, 9, 16, 20);
  CAPTURE(example);
  const Arrays inputs{generator.array({2, example}), generator.array({2, 64}), generator.array({5, 7})};
  const auto check = [&](const std::function<Array(const Array&)>& function) {
    check_free_axes("sizes", none, function, {{1, "sequence"}}, inputs);
  };
  check([](const Array& x) { return x(Slice{}, Slice{0, x.shape()[1] / 2}); });
  check([](const Array& x) { return x(Slice{}, Slice{0, (x.shape()[1] + 2) / 3}); });
  check([](const Array& x) { return x(Slice{}, x.shape()[1] / 2); });
  CHECK_THAT(
      error_of([&] { check([](const Array& x) { return x(Slice{}, Slice{0, 3 * x.shape()[1] / 4}); }); }),
      Says("by no formula"));
}

TEST_CASE("exported images may have any height and width", "[exports]") {
  Generator generator(5);
  nn::Sequential net(nn::Conv2d(3, 4, 3, {.stride = 2}), nn::BatchNorm(4), nn::Relu(),
                     nn::MaxPool2d({.window = 2}), nn::GlobalAvgPool2d(), nn::Flatten(), nn::Linear(4, 3));
  check_free_axes(
      "free_images", net, std::ref(net), {{2, "height"}, {3, "width"}},
      {generator.array({1, 3, 16, 16}), generator.array({2, 3, 9, 23}), generator.array({3, 3, 30, 7})});
}

TEST_CASE("a network whose weights fix an axis cannot have it free") {
  nn::Sequential net(nn::Flatten(), nn::Linear(12, 3));
  const Scratch folder;
  CHECK_THAT(error_of([&] {
               io::save_onnx(folder / "fixed.onnx", net, zeros({1, 3, 4}),
                             {.free_axes = {{{1, "sequence"}}}});
             }),
             Says("sequence"));
}

}  // namespace
}  // namespace sluice::testing::networks_test
