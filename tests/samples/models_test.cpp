#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_approx.hpp>
#include <set>

#include "models/models.h"
#include "tests/samples/support.h"

namespace sluice::training::testing::models_test {
namespace {

using models::count_parameters;
using models::resnet;

std::set<std::string> mxnet_names(const nn::Module& model) {
  std::set<std::string> names;
  for (nn::Parameter& parameter : model.parameters()) {
    std::ranges::replace(parameter.name, '.', '_');
    names.insert(parameter.name);
  }
  return names;
}

TEST_CASE("ResNet-110 has as many values and arrays as MXNet's") {
  const nn::Sequential net = resnet({.layers = 110});
  CHECK(count_parameters(net) == 1'730'784);
  CHECK(net.parameters().size() == 334);
  std::int64_t statistics = 0;
  for (const nn::Buffer& buffer : net.buffers()) statistics += buffer.value.size();
  CHECK(statistics == 8'102);
  CHECK(net.buffers().size() == 220);
}

TEST_CASE("the other networks have MXNet's sizes") {
  CHECK(count_parameters(resnet({.layers = 20})) == 272'544);
  CHECK(count_parameters(resnet({.layers = 56})) == 855'840);
  CHECK(count_parameters(models::mlp({.image_shape = {1, 28, 28}})) == 785 * 128 + 129 * 64 + 65 * 10);
  CHECK(count_parameters(models::lenet({.image_shape = {1, 28, 28}})) ==
        26 * 20 + 501 * 50 + 801 * 500 + 501 * 10);
}

TEST_CASE("a ResNet's depth and image height choose its stages") {
  const auto [layers, height, stages, features] = GENERATE(table<int, int, int, int>({
      {8, 28, 3, 64},
      {50, 28, 3, 64},
      {164, 28, 3, 256},
      {173, 28, 3, 256},
      {1202, 28, 3, 64},
      {110, 32, 3, 64},
      {18, 32, 4, 512},
      {34, 224, 4, 512},
      {50, 32, 4, 2048},
      {101, 224, 4, 2048},
      {152, 224, 4, 2048},
      {200, 224, 4, 2048},
      {269, 224, 4, 2048},
  }));
  CAPTURE(layers, height);
  const nn::Sequential net = resnet({.image_shape = {3, height, height}, .layers = layers});
  int weights = 0;
  int shortcuts = 0;
  for (const nn::Parameter& parameter : net.parameters()) {
    weights += parameter.name.ends_with(".weight") ? 1 : 0;
    shortcuts += parameter.name.ends_with(".sc.weight") ? 1 : 0;
    if (parameter.name == "fc1.weight") CHECK(parameter.value.shape() == Shape{10, features});
    if (parameter.name == "conv0.weight") CHECK(parameter.value.shape()[-1] == (height > 32 ? 7 : 3));
  }
  CHECK(weights - shortcuts == layers);
  CHECK(shortcuts == stages);
  wait_all();
}

TEST_CASE("every kind of network turns images into scores") {
  const auto [name, layers, height] = GENERATE(table<std::string, int, int>(
      {{"mlp", 0, 9}, {"lenet", 0, 19}, {"resnet", 8, 28}, {"resnet", 164, 8}, {"resnet", 18, 40}}));
  CAPTURE(name, layers, height);
  const NoGrad no_grad;
  auto net = models::make(name, {.image_shape = {3, height, height + 2}, .classes = 7, .layers = layers});
  const Array scores = net(randn({2, 3, height, height + 2}));
  CHECK(scores.shape() == Shape{2, 7});
  CHECK(std::isfinite(sum(scores).item<float>()));
}

TEST_CASE("a network that does not exist is refused") {
  CHECK_THROWS_WITH(resnet({.layers = 21}), Says("depth 21", "6n+2"));
  CHECK_THROWS_WITH(resnet({.layers = 18}), Says("depth 18", "height 28"));
  CHECK_THROWS_WITH(resnet({.image_shape = {3, 32, 32}, .layers = 173}), Says("depth 173", "269"));
  CHECK_THROWS_WITH(models::lenet({.image_shape = {1, 15, 28}}), Says("16x16", "15x28"));
  CHECK_THROWS_WITH(models::alexnet({}), Says("63x63", "28x28"));
  CHECK_THROWS_WITH(models::vgg({.layers = 12}), Says("depth 12", "16"));
  CHECK_THROWS_WITH(models::resnet_v1({.layers = 20}), Says("depth 20", "152"));
  CHECK_THROWS_WITH(models::resnext({.layers = 18}), Says("depth 18", "9n+2"));
  CHECK_THROWS_WITH(models::make("unet", {}), Says("'unet'", "mobilenetv2"));
}

TEST_CASE("a ResNet's parameters have MXNet's names, first values and weight decay") {
  seed(1);
  const nn::Sequential net = resnet({.layers = 20});
  for (const char* name : {"bn_data_gamma", "conv0_weight", "stage1_unit1_sc_weight", "stage2_unit3_bn2_beta",
                           "stage3_unit1_conv2_weight", "bn1_gamma", "fc1_bias"}) {
    CHECK(mxnet_names(net).contains(name));
  }
  const NoGrad no_grad;
  for (const auto& [name, value, options] : net.parameters()) {
    CAPTURE(name);
    CHECK(options.trainable == (name != "bn_data.gamma"));
    if (options.trainable) CHECK(options.decay == (name.ends_with(".weight") || name.ends_with(".gamma")));
    const auto mean_square = mean(square(value)).item<float>();
    if (name.ends_with(".weight")) {
      const auto size = static_cast<double>(value.size());
      const double fan_in = size / static_cast<double>(value.shape()[0]);
      const double standard_error = std::sqrt(2 / size);
      CHECK(mean_square == Catch::Approx(2 / fan_in).epsilon(5 * standard_error));
    } else {
      CHECK(mean_square == Catch::Approx(name.ends_with(".gamma") ? 1 : 0));
    }
  }
}

TEST_CASE("ResNet-18 has the parameters of the symbol file that MXNet wrote for it") {
  const Lines symbol = read_lines(path_from("SLUICE_TEST_DATA") / "mxnet/symbols/resnet-18-symbol.json");
  const Lines names = find_all(symbol, R"re("name": "(\w+_(weight|bias|gamma|beta))")re");
  CHECK(mxnet_names(resnet({.image_shape = {3, 224, 224}, .classes = 1000, .layers = 18})) ==
        std::set(names.begin(), names.end()));
}

}  // namespace
}  // namespace sluice::training::testing::models_test
