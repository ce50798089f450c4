#include <fmt/format.h>

#include <map>
#include <vector>

#include "models/blocks.h"
#include "models/models.h"

namespace sluice::models {
namespace grouped {
namespace {

/// Implements a bottleneck block of half the output's width, whose 3x3 convolution has 32 groups.
class Unit : public nn::Module {
 public:
  Unit(int channels, int filters, int stride)
      : path_(add("path",
                  nn::Sequential(ConvNorm(channels, filters / 2, 1),
                                 ConvNorm(filters / 2, filters / 2, 3, {.stride = stride, .groups = 32}),
                                 ConvNorm(filters / 2, filters, 1, {.activation = nullptr})))) {
    if (channels == filters) return;
    projection_ = &add("sc", ConvNorm(channels, filters, 1, {.stride = stride, .activation = nullptr}));
  }

 protected:
  Array forward(const Array& x) override {
    const Array y = path_(x);
    return relu(y + (projection_ == nullptr ? x : (*projection_)(x)));
  }

 private:
  nn::Module& path_;
  nn::Module* projection_ = nullptr;
};

std::vector<int> units_per_stage(int layers) {
  const std::map<int, std::vector<int>> four_stages = {
      {50, {3, 4, 6, 3}}, {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}};
  if (four_stages.contains(layers)) return four_stages.at(layers);
  if (layers >= 11 && layers % 9 == 2) return {layers / 9, layers / 9, layers / 9};
  throw Error(fmt::format("resnext has no depth {}: take 50, 101, 152 or 9n+2 (11, 20, 29, ...)", layers));
}

}  // namespace
}  // namespace grouped

nn::Sequential resnext(const ModelOptions& options) {
  const bool small = options.image_shape[1] <= 32;
  const int usual_depth = small ? 29 : 50;
  nn::Sequential net;
  net.append("stem", ConvNorm(options.image_shape[0], 64, small ? 3 : 7, {.stride = small ? 1 : 2}));
  if (!small) net.append(nn::MaxPool2d({.window = 3, .stride = 2, .padding = 1}));
  int channels = 64;
  int stage = 0;
  for (const int units : grouped::units_per_stage(options.layers == 0 ? usual_depth : options.layers)) {
    const int filters = 256 << stage++;
    for (int unit = 1; unit <= units; ++unit) {
      net.append(fmt::format("stage{}_unit{}", stage, unit),
                 grouped::Unit(channels, filters, stage > 1 && unit == 1 ? 2 : 1));
      channels = filters;
    }
  }
  append_classifier(net, channels, options.classes);
  return net;
}

}  // namespace sluice::models
