#include <sluice/io/weights.h>
#include <sluice/sluice.h>

#include "tests/io/support.h"
#include "tests/support/arrays.h"

namespace sluice::testing::weights_test {
namespace {

using io::testing::Says;
using io::testing::Scratch;
using Names = std::vector<std::string>;

nn::Sequential network(int classes) {
  nn::Sequential unit;
  unit.append("conv", nn::Conv2d(2, 3, 3, {.bias = false}));
  unit.append("bn", nn::BatchNorm(3));
  nn::Sequential net;
  net.append("stage1_unit1", std::move(unit));
  net.append(nn::GlobalAvgPool2d());
  net.append(nn::Flatten());
  net.append("fc", nn::Linear(3, classes));
  return net;
}

std::vector<Floats> contents(const nn::Module& module) {
  std::vector<Floats> all;
  for (const auto& [name, value] : io::weights_of(module).arrays) all.push_back(values(value));
  return all;
}

/// Random values for the module's arrays, in their order, under other names.
io::ArrayFile file_for(const nn::Module& module, const Names& names) {
  Generator random(1);
  io::ArrayFile file = io::weights_of(module);
  REQUIRE(file.arrays.size() == names.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    file.arrays[i] = {.name = names[i], .value = random.array(file.arrays[i].value.shape())};
  return file;
}

void check_loads(nn::Module& module, const Names& names) {
  const io::ArrayFile file = file_for(module, names);
  io::ArrayFile reversed{.arrays = {file.arrays.rbegin(), file.arrays.rend()}};
  CHECK(io::load_weights(module, reversed).loaded.size() == names.size());
  for (std::size_t i = 0; i < names.size(); ++i) CHECK(contents(module)[i] == values(file.arrays[i].value));
}

TEST_CASE("a trained batch norm gives one result after loading, at any batch size and on any device") {
  const Scratch folder;
  Generator random(2);
  nn::Sequential trained = network(4);
  optim::Sgd sgd(trained.parameters(), {.learning_rate = 0.1});
  for (int step = 0; step < 5; ++step)
    sgd.minimize(cross_entropy(trained(random.array({8, 2, 5, 5}) + 1), random.labels(8, 4)));
  trained.eval();
  const Array images = random.array({6, 2, 5, 5});
  const Array expected = trained(images);
  io::save_weights(folder / GENERATE("net.safetensors", "net.npz", "net.params"), trained);

  for (const Device device : {cpu(), default_device()}) {
    const OnDevice there(device);
    nn::Sequential loaded = network(4);
    loaded.eval();
    CHECK(relative_error(loaded(images), expected) > 0.1);
    CHECK(io::load_weights(loaded, folder / *folder.names().begin()).complete());
    CHECK(contents(loaded) == contents(trained));
    for (const int batch : {1, 3, 6}) {
      CHECK(relative_error(loaded(slice(images, 0, {.stop = batch})), slice(expected, 0, {.stop = batch})) <
            convolution_tolerance());
    }
  }
}

TEST_CASE("weights that do not fit are reported, and change nothing unless that is allowed") {
  const nn::Sequential source = network(4);
  io::ArrayFile file = io::weights_of(source);
  file.arrays[1].name = "extra";
  file.arrays[2].value = zeros({3}, {.dtype = DType::int32});
  nn::Sequential target = network(7);
  const auto before = contents(target);
  CHECK_THROWS_WITH(
      io::load_weights(target, file),
      Says("1 missing: stage1_unit1.bn.gamma", "1 unused: extra", "3 mismatched",
           "beta is int32 in the file but float32", "fc.weight is (4, 3) in the file but (7, 3)"));
  CHECK(contents(target) == before);

  const io::LoadWeightsReport report = io::load_weights(target, file, {.strict = false});
  CHECK(report.loaded == Names{"stage1_unit1.conv.weight", "stage1_unit1.bn.running_mean",
                               "stage1_unit1.bn.running_variance"});
  CHECK(contents(target)[0] == contents(source)[0]);
  CHECK(contents(target)[3] == before[3]);
}

TEST_CASE("names can be changed or left out, and floats change their type") {
  nn::Linear layer(2, 1);
  const auto forward = compile([&](const Array& x) { return layer(x); });
  forward(ones({1, 2})).wait();
  const io::ArrayFile file{.arrays = {{"arg:body.weight", astype(array({2, 3}, {1, 2}), DType::float16)},
                                      {"body.bias", full({1}, 4, {.dtype = DType::float64, .device = cpu()})},
                                      {"head.bias", zeros({9})}}};
  const auto body = [](const std::string& name) { return name.starts_with("body.") ? name.substr(5) : ""; };
  CHECK(io::load_weights(layer, file, {.rename = body}).complete());
  CHECK(forward(ones({1, 2})).item<float>() == 9);
  CHECK_THROWS_WITH(
      io::load_weights(layer, file, {.rename = [](const std::string& name) { return name.substr(5); }}),
      Says(R"("body.bias" and "head.bias" would both load "bias")"));
}

TEST_CASE("MXNet's and PyTorch's names load") {
  nn::Sequential net = network(4);
  check_loads(net, {"arg:stage1_unit1_conv_weight", "arg:stage1_unit1_bn_gamma", "arg:stage1_unit1_bn_beta",
                    "arg:fc_weight", "arg:fc_bias", "aux:stage1_unit1_bn_moving_mean",
                    "aux:stage1_unit1_bn_moving_var"});
  net = network(4);
  const Names torch{"module.stage1_unit1.conv.weight",
                    "module.stage1_unit1.bn.weight",
                    "module.stage1_unit1.bn.bias",
                    "module.fc.weight",
                    "module.fc.bias",
                    "module.stage1_unit1.bn.running_mean",
                    "module.stage1_unit1.bn.running_var"};
  check_loads(net, torch);
  io::ArrayFile counted = file_for(net, torch);
  counted.arrays.push_back(
      {"module.stage1_unit1.bn.num_batches_tracked", zeros({}, {.dtype = DType::int64})});
  CHECK(io::load_weights(net, counted).complete());

  nn::Lstm both(2, 3, {.bidirectional = true});
  check_loads(both, {"l0_i2h_weight", "l0_h2h_weight", "l0_i2h_bias", "l0_h2h_bias", "r0_i2h_weight",
                     "r0_h2h_weight", "r0_i2h_bias", "r0_h2h_bias"});
  nn::Lstm cell(2, 3);
  check_loads(cell, {"weight_ih", "weight_hh", "bias_ih", "bias_hh"});

  nn::MultiHeadAttention attention(1, 1);
  io::load_weights(attention, {.arrays = {{"in_proj_weight", array({1, 2, 3}, {3, 1})},
                                          {"in_proj_bias", array({4, 5, 6}, {3})},
                                          {"out_proj.weight", array({7}, {1, 1})},
                                          {"out_proj.bias", array({8}, {1})}}});
  CHECK(contents(attention) == std::vector<Floats>{{1}, {4}, {2}, {5}, {3}, {6}, {7}, {8}});
}

TEST_CASE("a gamma that MXNet has fixed stays 1, and a spelling that fits two names loads neither") {
  nn::BatchNorm fixed(2, {.fix_gamma = true});
  io::load_weights(fixed, file_for(fixed, {"arg:gamma", "arg:beta", "aux:moving_mean", "aux:moving_var"}));
  CHECK(contents(fixed)[0] == Floats{1, 1});

  nn::Linear layer(1, 1, {.bias = false});
  const io::ArrayFile file{.arrays = {{"gamma", ones({1, 1})}, {"alpha", ones({1, 1})}}};
  CHECK(io::load_weights(layer, file, {.strict = false}).missing == Names{"weight"});
}

TEST_CASE("the weights that were taken earlier can be put back") {
  nn::Sequential net = network(4);
  const auto before = contents(net);
  const io::ArrayFile best = io::weights_of(net);
  nn::initialize(net, nn::init::constant(3));
  REQUIRE(contents(net) != before);
  io::load_weights(net, best);
  CHECK(contents(net) == before);
}

TEST_CASE("weights are found inside a PyTorch script's checkpoint, and its wrappers") {
  nn::Linear layer(2, 3);
  io::ArrayFile file = file_for(layer, {"model.module.weight", "model.module.bias"});
  file.metadata[io::kWeightsPrefixKey] = "model.module.";
  file.arrays.push_back({"optimizer.state.0.exp_avg", ones({3, 2})});
  io::load_weights(layer, file);
  CHECK(contents(layer) == std::vector{values(file.arrays[0].value), values(file.arrays[1].value)});
}

}  // namespace
}  // namespace sluice::testing::weights_test
