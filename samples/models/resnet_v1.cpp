#include <fmt/format.h>
#include <sluice/ops.h>

#include <array>
#include <map>
#include <vector>

#include "models/blocks.h"
#include "models/models.h"

namespace sluice::models {
namespace post_activation {
namespace {

/// Applies two or three rounds of convolution, batch norm and ReLU. The shortcut joins before the last ReLU.
class Unit : public nn::Module {
 public:
  Unit(int channels, int filters, int stride, bool bottleneck) {
    if (bottleneck) {
      add_round(channels, filters / 4, 1);
      add_round(filters / 4, filters / 4, 3, stride);
      add_round(filters / 4, filters, 1);
    } else {
      add_round(channels, filters, 3, stride);
      add_round(filters, filters, 3);
    }
    if (channels == filters) return;
    projection_ =
        &add("downsample", nn::Sequential(conv(channels, filters, 1, stride), nn::BatchNorm(filters)));
  }

 protected:
  Array forward(const Array& x) override {
    Array y = x;
    for (const Round& round : rounds_) y = round.norm(round.conv(&round == &rounds_.front() ? y : relu(y)));
    return relu(y + (projection_ == nullptr ? x : (*projection_)(x)));
  }

 private:
  struct Round {
    nn::Module& conv;
    nn::Module& norm;
  };

  void add_round(int channels, int filters, int window, int stride = 1) {
    const std::string number = std::to_string(rounds_.size() + 1);
    rounds_.push_back({.conv = add("conv" + number, conv(channels, filters, window, stride)),
                       .norm = add("bn" + number, nn::BatchNorm(filters))});
  }

  std::vector<Round> rounds_;
  nn::Module* projection_ = nullptr;
};

std::array<int, 4> units_per_stage(int layers) {
  const std::map<int, std::array<int, 4>> depths = {
      {18, {2, 2, 2, 2}}, {34, {3, 4, 6, 3}}, {50, {3, 4, 6, 3}}, {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}};
  if (depths.contains(layers)) return depths.at(layers);
  throw Error(fmt::format("resnet_v1 has no depth {}: take 18, 34, 50, 101 or 152", layers));
}

}  // namespace
}  // namespace post_activation

nn::Sequential resnet_v1(const ModelOptions& options) {
  const int layers = options.layers == 0 ? 18 : options.layers;
  const bool bottleneck = layers >= 50;
  int channels = 64;

  nn::Sequential net;
  net.append("conv1", conv(options.image_shape[0], channels, 7, 2));
  net.append("bn1", nn::BatchNorm(channels));
  net.append("relu", nn::Relu());
  net.append("maxpool", nn::MaxPool2d({.window = 3, .stride = 2, .padding = 1}));
  int number = 0;
  for (const int units : post_activation::units_per_stage(layers)) {
    const int filters = (bottleneck ? 256 : 64) << number++;
    nn::Sequential& stage = net.append(fmt::format("layer{}", number), nn::Sequential());
    for (int unit = 0; unit < units; ++unit) {
      stage.append(post_activation::Unit(channels, filters, number > 1 && unit == 0 ? 2 : 1, bottleneck));
      channels = filters;
    }
  }
  net.append("avgpool", nn::GlobalAvgPool2d());
  net.append("flatten", nn::Flatten());
  net.append("fc", nn::Linear(channels, options.classes));
  return net;
}

}  // namespace sluice::models
