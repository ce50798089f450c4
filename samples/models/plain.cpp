// Defines the networks that have no branches and no batch norm.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "models/models.h"

namespace sluice::models {
namespace {

void require_side(const char* network, const Shape& image, int side) {
  if (std::min(image[1], image[2]) >= side) return;
  throw Error(
      fmt::format("{0} needs images of {1}x{1} or more, not {2}x{3}", network, side, image[1], image[2]));
}

/// Appends the three fully connected layers that end AlexNet and VGG.
void append_dense_layers(nn::Sequential& net, std::int64_t features, int classes) {
  net.append(nn::Flatten());
  for (const char* name : {"fc6", "fc7"}) {
    net.append(name, nn::Linear(features, 4096));
    net.append(nn::Relu());
    net.append(nn::Dropout(0.5));
    features = 4096;
  }
  net.append("fc8", nn::Linear(features, classes));
}

}  // namespace

nn::Sequential mlp(const ModelOptions& options) {
  nn::Sequential net;
  net.append(nn::Flatten());
  net.append("fc1", nn::Linear(options.image_shape.size(), 128));
  net.append(nn::Relu());
  net.append("fc2", nn::Linear(128, 64));
  net.append(nn::Relu());
  net.append("fc3", nn::Linear(64, options.classes));
  return net;
}

nn::Sequential lenet(const ModelOptions& options) {
  const Shape& image = options.image_shape;
  require_side("lenet", image, 16);
  const auto after_pooling = [](std::int64_t side) { return ((side - 4) / 2 - 4) / 2; };
  const std::int64_t height = after_pooling(image[1]);
  const std::int64_t width = after_pooling(image[2]);
  nn::Sequential net;
  net.append("convolution0", nn::Conv2d(image[0], 20, 5));
  net.append(nn::Tanh());
  net.append(nn::MaxPool2d());
  net.append("convolution1", nn::Conv2d(20, 50, 5));
  net.append(nn::Tanh());
  net.append(nn::MaxPool2d());
  net.append(nn::Flatten());
  net.append("fullyconnected0", nn::Linear(50 * height * width, 500));
  net.append(nn::Tanh());
  net.append("fullyconnected1", nn::Linear(500, options.classes));
  return net;
}

nn::Sequential alexnet(const ModelOptions& options) {
  const Shape& image = options.image_shape;
  require_side("alexnet", image, 63);
  nn::Sequential net;
  int number = 0;
  std::int64_t channels = image[0];
  const auto convolve = [&](int filters, int window, const nn::Conv2dOptions& how, bool pool) {
    net.append(fmt::format("conv{}", ++number), nn::Conv2d(channels, filters, window, how));
    net.append(nn::Relu());
    if (pool) net.append(nn::MaxPool2d({.window = 3, .stride = 2}));
    channels = filters;
  };
  convolve(64, 11, {.stride = 4, .padding = 2}, true);
  convolve(192, 5, {.padding = 2}, true);
  convolve(384, 3, {.padding = 1}, false);
  convolve(256, 3, {.padding = 1}, false);
  convolve(256, 3, {.padding = 1}, true);
  const auto left_of = [](std::int64_t side) { return (side - 31) / 32; };
  append_dense_layers(net, channels * left_of(image[1]) * left_of(image[2]), options.classes);
  return net;
}

nn::Sequential vgg(const ModelOptions& options) {
  const std::map<int, std::array<int, 5>> depths = {
      {11, {1, 1, 2, 2, 2}}, {13, {2, 2, 2, 2, 2}}, {16, {2, 2, 3, 3, 3}}, {19, {2, 2, 4, 4, 4}}};
  const int layers = options.layers == 0 ? 11 : options.layers;
  if (!depths.contains(layers))
    throw Error(fmt::format("vgg has no depth {}: take 11, 13, 16 or 19", layers));
  nn::Sequential net;
  std::int64_t channels = options.image_shape[0];
  std::int64_t height = options.image_shape[1];
  std::int64_t width = options.image_shape[2];
  for (int stage = 0; stage < 5; ++stage) {
    const int filters = std::min(64 << stage, 512);
    for (int layer = 1; layer <= depths.at(layers).at(stage); ++layer) {
      net.append(fmt::format("conv{}_{}", stage + 1, layer),
                 nn::Conv2d(channels, filters, 3, {.padding = 1}));
      net.append(nn::Relu());
      channels = filters;
    }
    if (std::min(height, width) < 2) continue;
    net.append(nn::MaxPool2d());
    height /= 2;
    width /= 2;
  }
  append_dense_layers(net, channels * height * width, options.classes);
  return net;
}

}  // namespace sluice::models
