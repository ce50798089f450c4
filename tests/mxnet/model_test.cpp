// A loaded model as a module.
#include <thread>

#include "io/model/builder.h"
#include "ops/core/array_data.h"
#include "tests/mxnet/support.h"

namespace sluice::io::testing::model_test {
namespace {

/// data -> fc1 -> norm -> relu -> drop -> fc2 -> softmax.
Model classifier() {
  SymbolFile file;
  std::vector inputs{file.dense("fc1", file.variable("data"), 16)};
  for (const char* name : {"gamma", "beta", "moving_mean", "moving_var"})
    inputs.push_back(file.variable(std::string("norm_") + name));
  const int hidden =
      file.op("Activation", "relu", {file.op("BatchNorm", "norm", inputs)}, {{"act_type", "relu"}});
  const int scores = file.dense("fc2", file.op("Dropout", "drop", {hidden}, {{"p", "0.1"}}), 2);
  file.op("SoftmaxOutput", "softmax", {scores, file.variable("softmax_label")});
  seed(1);
  return load_mxnet_symbol(file.path(), {{1, 4}});
}

TEST_CASE("a model lists its parts under the file's names") {
  const Model model = classifier();
  CHECK(!model.training());
  CHECK(names_of(model.inputs()) == Names{"data", "softmax_label"});
  CHECK(model.inputs()[0].required);
  CHECK(!model.inputs()[1].required);
  CHECK(model.outputs() == Names{"softmax_output"});
  CHECK(names_of(model.layers()) == Names{"fc1", "norm", "relu", "drop", "fc2", "softmax"});
  CHECK(model.layers()[1].kind == "BatchNorm");
  CHECK(names_of(model.parameters()) ==
        Names{"fc1_weight", "fc1_bias", "norm_gamma", "norm_beta", "fc2_weight", "fc2_bias"});
  CHECK(names_of(model.parameters("fc2")) == Names{"fc2_weight", "fc2_bias"});
  CHECK(names_of(model.buffers()) == Names{"norm_moving_mean", "norm_moving_var"});
  CHECK(!model.parameters()[2].options.trainable);
  CHECK(!model.parameters()[1].options.decay);
  CHECK(model.parameters()[0].value.device() == default_device());
}

TEST_CASE("a model gives the same rows at any batch size, compiled, and from several threads") {
  Model model = classifier();
  const Array x = Generator(1).array({6, 4});
  const Array expected = model(x);
  CHECK(relative_error(model(slice(x, 0, {2, 3})), slice(expected, 0, {2, 3})) < 1e-5);
  CHECK(relative_error(compile([&](const Array& batch) { return model(batch); })(x), expected) < 1e-5);
  Graph graph;
  CHECK(relative_error(graph.compile(model({graph.input("x", x.shape())}))({x})[0], expected) < 1e-5);

  std::array<Floats, 3> results;
  {
    std::vector<std::jthread> threads;
    for (Floats& result : results) {
      threads.emplace_back([&] {
        for (int i = 0; i < 20; ++i) result = values(model(x));
      });
    }
  }
  for (const Floats& result : results) CHECK(result == values(expected));
}

TEST_CASE("a model is trained further, by its own loss layer or by any other loss") {
  Model model = classifier();
  const Array x = Generator(2).array({64, 4});
  const Array labels = astype(take(x, 0, 1) > take(x, 1, 1), DType::int64);
  const bool by_own_layer = GENERATE(true, false);
  const bool is_compiled = GENERATE(true, false);
  optim::Sgd sgd(model.parameters(), {.learning_rate = by_own_layer ? 0.3 / 64 : 0.3, .momentum = 0.5});
  const auto step = [&](const Array& batch, const Array& truth) {
    sgd.minimize(by_own_layer ? sum(model({batch, truth})[0]) : cross_entropy(log(model(batch)), truth));
  };
  const auto compiled = compile(step);
  const auto accuracy = [&] { return mean(argmax(model(x), 1) == labels).item<float>(); };
  REQUIRE(accuracy() < 0.85);
  model.train();
  for (int i = 0; i < 40; ++i) is_compiled ? compiled(x, labels) : step(x, labels);
  model.eval();
  CHECK(accuracy() > 0.95);
  CHECK(values(model.parameters("norm_gamma")[0].value) == Floats(16, 1));
  CHECK(values(model.buffers()[1].value) != Floats(16, 1));
}

TEST_CASE("any layer's feature map can be taken") {
  Model model = classifier();
  const Array x = Generator(3).array({5, 4});
  const std::vector<nn::Parameter> weights = model.parameters();
  const Model part = model.up_to({"relu", "fc1_output"});
  CHECK(names_of(part.inputs()) == Names{"data"});
  CHECK(part.outputs() == Names{"relu_output", "fc1_output"});
  CHECK(part.parameters().size() == 4);

  Array bias = weights[1].value;
  bias += 1;  // after the cut, which shares it
  const Array product = linear(x, weights[0].value, bias);
  const std::vector<Array> maps = part({x});
  CHECK(relative_error(maps[1], product) < 1e-6);
  CHECK(relative_error(maps[0], relu(product / std::sqrt(1.001))) < 1e-6);

  const nn::Probe probe(model, {"fc1"});
  model(x);
  CHECK(values(probe.at("fc1")) == values(maps[1]));
  CHECK_THAT(nn::summary(model, {7, 4}), Says("norm", "(7, 16)"));
  CHECK_THROWS_WITH(model.up_to({"relu1"}), Says("no layer called \"relu1\"; the nearest are \"relu\""));
}

TEST_CASE("a layer is frozen and put in a mode by its name") {
  Model model = classifier();
  model.freeze("fc1");
  CHECK(nn::is_frozen(model.parameters("fc1_bias")[0].value));
  CHECK(!nn::is_frozen(model.parameters("fc2_bias")[0].value));
  model.train();
  model.child("norm").eval();
  model(Generator(4).array({5, 4})).wait();
  CHECK(values(model.buffers()[0].value) == Floats(16, 0));
}

TEST_CASE("a wrong call names the input, or the layer and the user's line") {
  Model model = classifier();
  const Array x = zeros({2, 4});
  CHECK_THROWS_WITH(model(zeros({2, 5})), Says("layer \"fc1\" (FullyConnected)",
                                               "\"fc1_weight\" must have the shape (16, 5)", here()));
  CHECK_THROWS_WITH(model({x, zeros({3})}), Says("layer \"softmax\" (SoftmaxOutput)", "needs 2 labels"));
  CHECK_THROWS_WITH(model({x, x, x}), Says("softmax_label", "given 3"));
  CHECK_THROWS_WITH(model(std::vector<Array>()), Says("\"data\" is missing"));
}

TEST_CASE("a value is let go after its last use, and depth is not limited") {
  constexpr int kDepth = 20000;
  detail::ModelBuilder builder;
  detail::ValueIndex value = builder.add_input({.name = "x"});
  std::vector<std::weak_ptr<detail::Storage>> seen;
  for (int i = 0; i < kDepth; ++i) {
    value = builder.add_layer({.name = "step", .kind = "Add"}, {value}, {"y"},
                              [&](const detail::LayerCall& call) {
                                seen.emplace_back(detail::data_of(call.inputs[0]).storage);
                                if (seen.size() == 4) {
                                  call.inputs[0].wait();
                                  wait_all();
                                  CHECK(seen[1].expired());
                                }
                                return std::vector{call.inputs[0] + 1};
                              })[0];
  }
  Model model = builder.finish({value});
  CHECK(model.layers()[2].name == "step_3");
  CHECK(model(zeros({1})).item<int>() == kDepth);
}

}  // namespace
}  // namespace sluice::io::testing::model_test
