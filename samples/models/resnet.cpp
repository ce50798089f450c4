#include <fmt/format.h>
#include <sluice/ops.h>

#include <map>
#include <vector>

#include "models/blocks.h"
#include "models/models.h"

namespace sluice::models {
namespace {

nn::BatchNorm norm(std::int64_t channels, bool fix_gamma = false) {
  return nn::BatchNorm(channels, {.epsilon = 2e-5, .fix_gamma = fix_gamma});
}

struct UnitOptions {
  int stride = 1;
  bool bottleneck = false;
  /// The shortcut is a 1x1 convolution of the activated input, instead of the input itself.
  bool project = false;
};

/// Applies two or three rounds of batch norm, ReLU and convolution, and adds a shortcut.
class Unit : public nn::Module {
 public:
  Unit(int channels, int filters, const UnitOptions& options) {
    if (options.bottleneck) {
      add_round(channels, filters / 4, 1);
      add_round(filters / 4, filters / 4, 3, options.stride);
      add_round(filters / 4, filters, 1);
    } else {
      add_round(channels, filters, 3, options.stride);
      add_round(filters, filters, 3);
    }
    if (options.project) projection_ = &add("sc", conv(channels, filters, 1, options.stride));
  }

 protected:
  Array forward(const Array& x) override {
    Array y = x;
    Array shortcut = x;
    for (const Round& round : rounds_) {
      const Array active = relu(round.norm(y));
      if (projection_ != nullptr && &round == &rounds_.front()) shortcut = (*projection_)(active);
      y = round.conv(active);
    }
    return y + shortcut;
  }

 private:
  struct Round {
    nn::Module& norm;
    nn::Module& conv;
  };

  void add_round(int channels, int filters, int window, int stride = 1) {
    const std::string number = std::to_string(rounds_.size() + 1);
    rounds_.push_back({.norm = add("bn" + number, norm(channels)),
                       .conv = add("conv" + number, conv(channels, filters, window, stride))});
  }

  std::vector<Round> rounds_;
  nn::Module* projection_ = nullptr;
};

/// The first stage is as wide as the stem, or four times that with bottlenecks. Each later stage
/// doubles the width and halves the image.
struct Architecture {
  int stem_filters;
  std::vector<int> units_per_stage;
  bool bottleneck;
};

Architecture choose_architecture(int layers, std::int64_t height) {
  const std::map<int, std::vector<int>> four_stages = {
      {18, {2, 2, 2, 2}},   {34, {3, 4, 6, 3}},    {50, {3, 4, 6, 3}},   {101, {3, 4, 23, 3}},
      {152, {3, 8, 36, 3}}, {200, {3, 24, 36, 3}}, {269, {3, 30, 48, 8}}};
  const bool small = height <= 28;
  if (!small && four_stages.contains(layers)) return {64, four_stages.at(layers), layers >= 50};
  if (small && layers >= 164 && layers % 9 == 2) return {16, std::vector(3, layers / 9), true};
  if (layers >= 8 && layers % 6 == 2) return {16, std::vector(3, layers / 6), false};
  throw Error(fmt::format("resnet has no depth {} for images of height {}: take 6n+2 (8, 14, 20, ...) or {}",
                          layers, height, small ? "9n+2 from 164" : "18, 34, 50, 101, 152, 200 or 269"));
}

}  // namespace

nn::Sequential resnet(const ModelOptions& options) {
  const Shape& image = options.image_shape;
  const int usual_depth = image[1] <= 32 ? 20 : 50;
  const Architecture architecture =
      choose_architecture(options.layers == 0 ? usual_depth : options.layers, image[1]);
  int channels = architecture.stem_filters;

  nn::Sequential net;
  net.append("bn_data", norm(image[0], /*fix_gamma=*/true));
  if (image[1] <= 32) {
    net.append("conv0", conv(image[0], channels, 3));
  } else {
    net.append("conv0", conv(image[0], channels, 7, 2));
    net.append("bn0", norm(channels));
    net.append(nn::Relu());
    net.append(nn::MaxPool2d({.window = 3, .stride = 2, .padding = 1}));
  }

  int stage = 1;
  int filters = architecture.bottleneck ? 4 * channels : channels;
  for (const int units : architecture.units_per_stage) {
    for (int unit = 1; unit <= units; ++unit) {
      const UnitOptions kind{.stride = stage > 1 && unit == 1 ? 2 : 1,
                             .bottleneck = architecture.bottleneck,
                             .project = unit == 1};
      net.append(fmt::format("stage{}_unit{}", stage, unit), Unit(channels, filters, kind));
      channels = filters;
    }
    ++stage;
    filters *= 2;
  }

  net.append("bn1", norm(channels));
  net.append(nn::Relu());
  net.append(nn::GlobalAvgPool2d());
  net.append(nn::Flatten());
  net.append("fc1", nn::Linear(channels, options.classes));
  return net;
}

}  // namespace sluice::models
