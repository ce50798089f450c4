// Each pair that is saved here is read back by Sluice and, under `against_mxnet.py`, run by MXNet.
#include "models/models.h"
#include "tests/mxnet/support.h"

namespace sluice::io::testing::export_test {
namespace {

using Arrays = std::vector<Array>;
using Function = std::function<Arrays(const Arrays&)>;

/// Gives the biases and the statistics values that would show if they were lost.
void disturb(const nn::Module& module) {
  Generator random(1);
  const NoGrad constant;
  for (nn::Parameter each : module.parameters()) {
    if (each.value.rank() == 1 && each.options.trainable)
      each.value += 0.2 * random.array(each.value.shape());
  }
  for (nn::Buffer each : module.buffers()) each.value += 0.2 * random.array(each.value.shape());
}

/// Saves from a batch of 2, and runs on one of 3.
void check_round_trip(const std::string& title, nn::Module& module, const Function& function,
                      const std::function<Arrays(std::int64_t batch)>& inputs_for,
                      const SaveMxnetOptions& options = {}) {
  INFO(title);
  const Scratch folder;
  disturb(module);
  save_mxnet(folder / "a-symbol.json", folder / "a-0000.params", module, function, inputs_for(2), options);
  CHECK(module.training());
  module.eval();
  const NoGrad constant;
  const Model model = load_model(folder / "a-symbol.json");
  const Arrays inputs = inputs_for(3);
  const Arrays expected = function(inputs);
  const Arrays actual = model(inputs);
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK(relative_error(actual[i], expected[i].rank() == 0 ? reshape(expected[i], {1}) : expected[i]) <=
          convolution_tolerance());
  }
  leave_for_mxnet(title, folder / "a-symbol.json", folder / "a-0000.params", model, inputs, expected);
}

std::function<Arrays(std::int64_t)> batches_of(const Shape& sample) {
  return [=](std::int64_t batch) {
    Shape shape{batch};
    for (const std::int64_t size : sample) shape.push_back(size);
    return Arrays{Generator(2).array(shape)};
  };
}

void check_module(const std::string& title, nn::Module&& module, const Shape& sample) {
  check_round_trip(title, module, [&](const Arrays& x) { return Arrays{module(x[0])}; }, batches_of(sample));
}

void check_function(const std::string& title, const Shape& sample,
                    const std::function<Arrays(const Array&)>& function) {
  nn::Module nothing;
  check_round_trip(title, nothing, [&](const Arrays& x) { return function(x[0]); }, batches_of(sample));
}

void check_zoo_network(const std::string& name) {
  const std::int64_t side = name == "alexnet" ? 96 : (name == "resnet" ? 28 : 32);
  const models::ModelOptions options{.image_shape = {3, side, side}, .layers = name == "resnet" ? 20 : 0};
  check_module(name, models::make(name, options), options.image_shape);
}

bool is_wide(const std::string& name) { return name == "alexnet" || name == "vgg" || name == "resnext"; }

TEST_CASE("the zoo's networks are saved for MXNet", "[to_mxnet][large]") {
  for (const std::string& name : models::names()) {
    if (!is_wide(name)) check_zoo_network(name);
  }
}

TEST_CASE("the zoo's widest networks are saved for MXNet", "[peer][large_to_mxnet]") {
  for (const std::string& name : models::names()) {
    if (is_wide(name)) check_zoo_network(name);
  }
}

TEST_CASE("layers are saved for MXNet", "[to_mxnet]") {
  check_module("images",
               nn::Sequential(nn::BatchNorm(4, {.fix_gamma = true}),
                              nn::Conv2d(4, 6, 3, {.stride = 2, .padding = 1, .groups = 2}), nn::BatchNorm(6),
                              nn::Prelu(6), nn::ConvTranspose2d(6, 4, 3, {.stride = 2, .output_padding = 1}),
                              nn::GroupNorm(2, 4), nn::Prelu(), nn::GroupNorm(4, 4), nn::Dropout(),
                              nn::AdaptiveAvgPool({4, 5})),
               {4, 9, 8});
  check_module("lines",
               nn::Sequential(nn::Conv1d(3, 4, 3, {.dilation = 2}), nn::MaxPool1d(), nn::LayerNorm(4),
                              nn::Linear(4, 2)),
               {3, 12});
  check_module("attention", nn::MultiHeadAttention(8, 2, {.causal = true}), {5, 8});
}

TEST_CASE("recurrent layers are saved for MXNet, with the batch on the second axis", "[to_mxnet]") {
  nn::Sequential words(nn::Embedding(7, 4), nn::Gru(4, 5, {.bias = false}), nn::Linear(5, 7));
  const auto tokens = [](std::int64_t batch) {
    return Arrays{reshape(Generator(3).labels(4 * batch, 7), {4, batch})};
  };
  check_round_trip("words", words, [&](const Arrays& x) { return Arrays{words(x[0])}; }, tokens,
                   {.batch_axes = {1}});

  nn::Lstm layers(3, 4, {.layers = 2, .bidirectional = true});
  const auto with_state = [&](const Arrays& x) {
    const RecurrentResult result = layers(x[0], {x[1], x[2]});
    return Arrays{result.output, result.state.hidden, result.state.cell};
  };
  const auto inputs = [](std::int64_t batch) {
    Generator random(4);
    return Arrays{random.array({5, batch, 3}), random.array({4, batch, 4}), random.array({4, batch, 4})};
  };
  check_round_trip("lstm", layers, with_state, inputs, {.batch_axes = {1, 1, 1}});
}

TEST_CASE("functions are saved for MXNet", "[to_mxnet]") {
  check_function("pooling", {2, 5, 6}, [](const Array& x) {
    return Arrays{max_pool2d(x, {.padding = 1, .ceil_mode = true}),
                  avg_pool2d(x, {.window = 3, .stride = 2, .padding = 1, .ceil_mode = true}),
                  avg_pool2d(x, {.window = 3, .stride = 2, .padding = 1, .count_padding = false}),
                  adaptive_max_pool(x, {2, 4}),
                  resize(x, {7, 4}),
                  resize(x, {7, 4}, {.mode = Interpolation::nearest})};
  });
  check_function("shapes", {4, 6}, [](const Array& x) {
    Arrays results = split_sizes(x, {1, 5}, 2);
    results.insert(results.end(),
                   {x, reshape(x, {-1, 3}), slice(x, {{}, {-9, 9, 2}, {.step = -1}}), take(x, -1, 1),
                    pad(x, {{1, 0}, {2, 3}}, {.value = 2}), ones_like(x), repeat(x, 2, 1), stack({x, x}, 1),
                    layer_norm(x, full({4, 6}, 2), ones({4, 6})), matmul(x, Generator(5).array({1, 6, 2}))});
    return results;
  });
  check_function("arithmetic", {4, 6}, [](const Array& x) {
    return Arrays{where(x > 0.5, x, -1),
                  where(logical_or(0.5 < x, x <= -0.5), 2, x),
                  astype(x, DType::boolean),
                  argmax(x, 1),
                  sum(x),
                  min(x, {.axes = {1}}),
                  var(x, {.axes = {2}, .keepdims = true}),
                  hard_swish(4 * x),
                  silu(x),
                  clip(x, 0, std::numeric_limits<double>::infinity())};
  });
}

TEST_CASE("a saved network keeps its names, its options and its metadata") {
  nn::Sequential net;
  net.append("norm", nn::BatchNorm(3, {.fix_gamma = true}));
  net.append("fc", nn::Linear(3, 2));
  const Scratch folder;
  save_mxnet(folder / "a.json", folder / "a.params", net, zeros({1, 3}),
             {.metadata = {{"classes", R"(["né", "b"])"}}});
  CHECK(names_of(load_arrays(folder / "a.params").arrays) ==
        Names{"arg:norm.gamma", "arg:norm.beta", "aux:norm.running_mean", "aux:norm.running_variance",
              "arg:fc.weight", "arg:fc.bias"});
  const Model model = load_model(folder / "a.json", folder / "a.params");
  CHECK(names_of(model.inputs()) == Names{"data"});
  CHECK(names_of(model.layers()) == Names{"norm", "fc"});
  CHECK(model.metadata().at("classes") == R"(["né", "b"])");
  REQUIRE(names_of(model.parameters()) == names_of(net.parameters()));
  for (std::size_t i = 0; i < net.parameters().size(); ++i) {
    CHECK(model.parameters()[i].options.trainable == net.parameters()[i].options.trainable);
    CHECK(model.parameters()[i].options.decay == net.parameters()[i].options.decay);
  }
}

TEST_CASE("what MXNet cannot express is reported all at once, and nothing is written") {
  nn::Sequential net;
  net.append("running", nn::Function([](const Array& x) { return cumsum(x, 1); }));
  net.append("around",
             nn::Function([](const Array& x) { return pad(x, {{1, 1}}, {.mode = PadMode::edge}); }));
  net.append("nearest", nn::Function([](const Array& x) { return round(x); }));
  net.append("last", nn::Softmax());
  const Scratch folder;
  CHECK_THROWS_WITH(save_mxnet(folder / "a.json", folder / "a.params", net, zeros({2, 3})),
                    Says("a.json: MXNet cannot express", "cumsum (at \"running\")", "pad, as MXNet", "around",
                         "round (at \"nearest\")"));
  CHECK_THROWS_WITH(save_mxnet(folder / "a.json", folder / "a.npz", net, zeros({2, 3})),
                    Says("a.npz", ".params"));
  nn::Linear fine(3, 2);
  CHECK_THROWS_WITH(save_mxnet(folder / "a.json", folder / "no/a.params", fine, zeros({2, 3})),
                    Says("no/a.params"));
  CHECK(folder.names().empty());
}

}  // namespace
}  // namespace sluice::io::testing::export_test
