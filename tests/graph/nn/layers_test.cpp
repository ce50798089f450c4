// The layers' wiring, against the reference operators applied to their parameters by name.
#include <sluice/sluice.h>

#include <catch2/generators/catch_generators.hpp>

#include "tests/ops/reference/reference.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::layers_test {
namespace {

using reference::Tensor;

Tensor plain(const Array& x) {
  Tensor tensor(x.shape());
  tensor.values = x.to_vector<double>();
  return tensor;
}

/// Biases start as 0 and gammas as 1, which would hide a mix-up.
template <typename Layer>
Layer scrambled(Layer layer) {
  for (nn::Parameter each : layer.parameters()) each.value.assign(randn(each.value.shape()) * 0.5);
  return layer;
}

Tensor named(const nn::Module& layer, const std::string& name) {
  for (const nn::Parameter& each : layer.parameters()) {
    if (each.name == name) return plain(each.value);
  }
  throw std::out_of_range(name);
}

void check_equal(const Array& actual, const Tensor& expected) {
  REQUIRE(actual.shape() == expected.shape);
  CHECK(relative_error(values(actual), expected.values) < convolution_tolerance());
}

TEST_CASE("convolutions of each rank pass on their options and add their bias") {
  const Array line = randn({2, 4, 9});
  auto grouped = scrambled(nn::Conv1d(4, 6, 3, {.stride = 2, .dilation = 2, .groups = 2}));
  check_equal(grouped(line), conv1d(plain(line), named(grouped, "weight"), {2, 0, 2, 2}) +
                                 reshape(named(grouped, "bias"), {6, 1}));
  const Array volume = randn({1, 2, 3, 4, 3});
  auto deep = scrambled(nn::Conv3d(2, 3, {2, 3, 1}, {.padding = 1, .bias = false}));
  check_equal(deep(volume), conv3d(plain(volume), named(deep, "weight"), {.padding = 1}));
  const Array image = randn({2, 4, 3, 3});
  auto widening =
      scrambled(nn::ConvTranspose2d(4, 6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}));
  check_equal(widening(image), conv_transpose2d(plain(image), named(widening, "weight"), {2, 1, 1, 1, 2}) +
                                   reshape(named(widening, "bias"), {6, 1, 1}));
}

TEST_CASE("norms, embeddings and activations use their parameters") {
  const Array x = randn({3, 4, 5});
  auto last = scrambled(nn::LayerNorm(5, {.epsilon = 0.1}));
  check_equal(last(x), layer_norm(plain(x), named(last, "gamma"), named(last, "beta"), 0.1));
  auto groups = scrambled(nn::GroupNorm(2, 4, {.epsilon = 0.1}));
  check_equal(groups(x), group_norm(plain(x), 2, named(groups, "gamma"), named(groups, "beta"), 0.1));
  auto sloped = scrambled(nn::Prelu(4));
  check_equal(sloped(x), prelu(plain(x), named(sloped, "slope")));
  const Array tokens = randint(0, 7, {2, 3});
  nn::Embedding table(7, 4);
  check_equal(table(tokens), embedding(plain(tokens), named(table, "weight")));

  nn::Sequential chain(nn::Gelu(), nn::Resize({9}), nn::HardSwish(), nn::MaxPool1d(), nn::Silu(),
                       nn::AdaptiveAvgPool({3}), nn::LeakyRelu(0.3), nn::Sigmoid(), nn::Softmax(1));
  const Tensor pooled = adaptive_avg_pool(silu(max_pool1d(hard_swish(resize(gelu(plain(x)), {9})))), {3});
  check_equal(chain(x), softmax(sigmoid(leaky_relu(pooled, 0.3)), 1));
}

TEST_CASE("dropout follows the mode, in a compiled function too") {
  nn::Dropout layer(0.5);
  const auto zeros_in = compile([&](const Array& x) { return sum(layer(x) == 0); });
  CHECK(zeros_in(ones({400})).item<int>() > 100);
  layer.eval();
  CHECK(zeros_in(ones({400})).item<int>() == 0);
}

TEST_CASE("stacked bidirectional layers feed both directions to the next") {
  const bool has_cell = GENERATE(true, false);
  const nn::RecurrentOptions options{.layers = 2, .bidirectional = true, .dropout = 0.5};
  nn::Recurrent layer =
      has_cell ? nn::Recurrent(nn::Lstm(3, 5, options)) : nn::Recurrent(nn::Gru(3, 5, options));
  const Array x = randn({6, 2, 3});
  const Array lengths = array(std::vector{4, 6}, {2});
  const RecurrentState initial{randn({4, 2, 5}), has_cell ? randn({4, 2, 5}) : Array()};
  const Array dropped = layer(x, initial, lengths).output;
  layer.eval();
  const RecurrentResult result = layer(x, initial, lengths);
  CHECK(values(dropped) != values(result.output));

  Tensor expected = plain(x);
  for (int index = 0; index < 4;) {
    reference::Tensors directions;
    for (const bool reverse : {false, true}) {
      const std::string end = "_l" + std::to_string(index / 2) + (reverse ? "_reverse" : "");
      const reference::RecurrentResult one = (has_cell ? reference::lstm : reference::gru)(
          expected,
          {named(layer, "weight_ih" + end), named(layer, "weight_hh" + end), named(layer, "bias_ih" + end),
           named(layer, "bias_hh" + end)},
          {plain(take(initial.hidden, index)), has_cell ? plain(take(initial.cell, index)) : 0},
          {plain(lengths), reverse});
      check_equal(take(result.state.hidden, index), one.state.hidden);
      if (has_cell) check_equal(take(result.state.cell, index), one.state.cell);
      directions.push_back(one.output);
      ++index;
    }
    expected = concatenate(directions, 2);
  }
  check_equal(result.output, expected);
  CHECK(values(layer(x)) == values(layer(x, RecurrentState{}).output));
}

TEST_CASE("each head of attention takes its own part of the width") {
  auto layer =
      scrambled(nn::MultiHeadAttention(6, 3, {.causal = true, .alignment = CausalAlignment::top_left}));
  const Array queries = randn({2, 4, 6});
  const Array memory = randn({2, 5, 6});
  const Array visible = reshape(arange(5) < array({5, 2}, {2, 1}), {2, 1, 1, 5});
  const auto project = [&](const Tensor& x, const std::string& name) {
    return linear(x, named(layer, name + ".weight"), named(layer, name + ".bias"));
  };
  reference::Tensors heads;
  for (int head = 0; head < 3; ++head) {
    const auto part = [&](const Array& x, const std::string& name) {
      return split(project(plain(x), name), 3, 2)[head];
    };
    heads.push_back(attention(part(queries, "query"), part(memory, "key"), part(memory, "value"),
                              {log(squeeze(plain(visible), 1)), true}));
  }
  check_equal(layer(queries, memory, memory, visible), project(concatenate(heads, 2), "output"));
  CHECK(values(layer(queries)) == values(layer(queries, queries, queries)));
}

TEST_CASE("a layer's mistakes name it, the values and the user's line") {
  check_throws([] { nn::Conv2d(6, 8, 3, {.groups = 4}); }, {"Conv2d:", "8 and 6", "4 groups"});
  check_throws([] { nn::GroupNorm(4, 6); }, {"GroupNorm:", "6", "4 groups"});
  check_throws([] { nn::Dropout(-1); }, {"Dropout:", "-1"});
  check_throws([] { nn::Lstm(3, 4, {.layers = 0}); }, {"Lstm:", "layer"});
  check_throws([] { nn::MultiHeadAttention(10, 4); }, {"MultiHeadAttention:", "10", "4 heads"});
  check_throws([] { nn::Gru(3, 4)(zeros({5, 2, 7})); }, {"Gru:", "(5, 2, 7)", "(12, 3)"});
  check_throws([] { nn::Gru(3, 4)(zeros({5, 2, 3}), {zeros({2, 4})}); },
               {"Gru:", "(1, N, hidden)", "(2, 4)"});
  check_throws([] { nn::MultiHeadAttention(8, 2)(zeros({2, 8})); }, {"MultiHeadAttention:", "(2, 8)"});
  check_throws([] { nn::Embedding(3, 4)(zeros({2})); }, {"embedding:", "float32"});
  check_throws([] { nn::Embedding(3, 4)(zeros({2}) > 0); }, {"embedding:", "bool (2)", "use where"});
  check_throws([] { nn::Sequential(nn::Linear(3, 4), nn::Relu(), nn::Linear(5, 2))(zeros({2, 3})); },
               {"layer \"2\": ", "(2, 4)"});
  nn::Sequential outer;
  outer.append("head", nn::Sequential()).append("scores", nn::Linear(5, 2));
  check_throws([&] { outer(zeros({2, 3})); }, {R"(layer "head": layer "scores": linear:)"});
}

TEST_CASE("a language model's layers compute their formulas, and 16-bit ones are frozen") {
  const Array x = Generator(1).array({3, 8});
  nn::RmsNorm norm(8, {.epsilon = 0.5});
  CHECK(relative_error(norm(x), x / sqrt(mean(x * x, {.axes = {1}, .keepdims = true}) + 0.5)) < 1e-6);
  CHECK(relative_error(nn::GeluTanh()(x), 0.5 * x * (1 + tanh(0.7978845608 * (x + (0.044715 * x * x * x))))) <
        1e-6);

  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    nn::GatedMlp mlp(8, 5, {.bias = false, .dtype = dtype});
    const std::vector<nn::Parameter> weights = mlp.parameters();
    REQUIRE(weights.size() == 3);
    const auto project = [&](const Array& input, int i) {
      return linear(input, astype(weights[i].value, DType::float32));
    };
    const Array gate = project(x, 0);
    CHECK(relative_error(astype(mlp(astype(x, dtype)), DType::float32),
                         project(gate * sigmoid(gate) * project(x, 1), 2)) <
          (dtype == DType::float32 ? 1e-5 : 3e-2));
    const nn::Embedding table(4, 8, {.dtype = dtype});
    for (const nn::Parameter& each : {weights[0], table.parameters()[0]}) {
      CHECK(each.value.dtype() == dtype);
      CHECK(each.options.trainable == (dtype == DType::float32));
    }
  }
}

TEST_CASE("batch norm trains on a batch of no samples, and learns nothing from it") {
  nn::BatchNorm layer(3);
  const Array y = layer(zeros({0, 3, 2, 2}));
  CHECK(y.shape() == Shape{0, 3, 2, 2});
  CHECK(grad(sum(y), {layer.parameters()[0].value})[0].to_vector<float>() == std::vector<float>(3, 0));
  CHECK(layer.buffers()[1].value.to_vector<float>() == std::vector<float>(3, 1));
}

}  // namespace
}  // namespace sluice::testing::layers_test
