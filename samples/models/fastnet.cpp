// Defines a shallow, wide network for small images, modelled on the CIFAR-10 speed records: David Page's "How
// to train your ResNet", hlb-CIFAR10, and Keller Jordan's airbench.
#include <fmt/format.h>
#include <sluice/autograd.h>

#include <array>
#include <cmath>
#include <vector>

#include "models/blocks.h"
#include "models/models.h"

namespace sluice::models {
namespace {

using std::int64_t;

constexpr std::array kWidths{64, 128, 256};

/// Batch norm's gamma is fixed at this value. The next batch norm undoes any scale, so a small gamma only
/// makes SGD move beta 1 / gamma² times as fast. In the last batch norm it keeps the logits small.
constexpr double kGamma = 1.0 / 9;

/// Describes a principal component of the 2x2 patches of photographs: a colour axis times a Haar wavelet.
struct Component {
  std::array<float, 3> color;
  std::array<float, 4> wavelet;
  /// Holds the standard deviation along the component, in CIFAR-10's training images at variance about 1.
  float deviation;
};

constexpr std::array kLuma{0.5774F, 0.5774F, 0.5774F};
constexpr std::array kRedBlue{0.7071F, 0.0F, -0.7071F};
constexpr std::array kGreenMagenta{0.4082F, -0.8165F, 0.4082F};
constexpr std::array kFlat{0.5F, 0.5F, 0.5F, 0.5F};
constexpr std::array kAcross{0.5F, -0.5F, 0.5F, -0.5F};
constexpr std::array kDown{0.5F, 0.5F, -0.5F, -0.5F};
constexpr std::array kDiagonal{0.5F, -0.5F, -0.5F, 0.5F};

/// These are the largest eight of the twelve components. A grey image has only the first four.
constexpr std::array<Component, 8> kComponents{{{kLuma, kFlat, 3.18F},
                                                {kLuma, kAcross, 0.58F},
                                                {kLuma, kDown, 0.63F},
                                                {kLuma, kDiagonal, 0.23F},
                                                {kRedBlue, kFlat, 0.89F},
                                                {kGreenMagenta, kFlat, 0.40F},
                                                {kRedBlue, kAcross, 0.07F},
                                                {kRedBlue, kDown, 0.08F}}};

/// Whitens each 2x2 patch with a fixed convolution. It outputs each component with both signs, so that its
/// ReLU loses nothing.
class Whitening : public nn::Module {
 public:
  explicit Whitening(int64_t channels)
      : weight_(add_parameter("weight", filters(channels), {.trainable = false})) {}

  [[nodiscard]] int64_t outputs() const { return weight_.shape()[0]; }

 protected:
  Array forward(const Array& x) override { return relu(conv2d(x, weight_, {}, caller())); }

 private:
  static Array filters(int64_t channels) {
    const auto components = std::span(kComponents).first(channels == 1 ? 4 : 8);
    std::vector<float> values;
    for (const float sign : {1.0F, -1.0F}) {
      for (const auto& [color, wavelet, deviation] : components) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const float share = channels == 1 ? 1 / color[0] : color.at(channel);
          for (const float tap : wavelet) values.push_back(sign * share * tap / deviation);
        }
      }
    }
    return array(values, {2 * std::ssize(components), channels, 2, 2});
  }

  Array weight_;
};

/// Returns a convolution whose first filters start as the identity. Any others start small and random.
nn::Conv2d identity_conv(int64_t channels, int64_t filters) {
  nn::Conv2d layer = conv(channels, filters, 3);
  nn::initialize(layer, [&](const Shape& shape) {
    Array identity = pad(reshape(eye(channels), {channels, channels, 1, 1}), {{1, 1}, {1, 1}});
    if (filters == channels) return identity;
    const auto random = nn::init::xavier({.fan = nn::init::Fan::in, .magnitude = 1});
    return concatenate({identity, random({filters - channels, shape[1], 3, 3})});
  });
  return layer;
}

nn::BatchNorm fixed_scale_norm(int64_t channels) {
  nn::BatchNorm layer(channels, {.momentum = 0.6, .epsilon = 1e-8, .fix_gamma = true});
  const NoGrad constant;
  layer.parameters("gamma").front().value.assign(full({channels}, kGamma));
  return layer;
}

/// Builds a stage that halves the sides, rounding up. Pooling first lets batch norm read a quarter as much.
nn::Sequential stage(int64_t channels, int64_t filters) {
  nn::Sequential layers;
  layers.append("conv1", identity_conv(channels, filters));
  layers.append("pool", nn::MaxPool2d({.ceil_mode = true}));
  layers.append("bn1", fixed_scale_norm(filters));
  layers.append("relu1", nn::Relu());
  layers.append("conv2", identity_conv(filters, filters));
  layers.append("bn2", fixed_scale_norm(filters));
  layers.append("relu2", nn::Relu());
  return layers;
}

/// Returns the maximum of each channel of the last stage. In evaluation mode the result is averaged over an
/// image and its mirror image, which averages the logits too, as the head is linear.
class Features : public nn::Module {
 public:
  explicit Features(int64_t channels) {
    Whitening& whitening = add("whitening", Whitening(channels));
    layers_.push_back(&whitening);
    channels = whitening.outputs();
    for (const int width : kWidths) {
      layers_.push_back(&add(fmt::format("stage{}", layers_.size()), stage(channels, width)));
      channels = width;
    }
  }

 protected:
  Array forward(const Array& x) override {
    if (training()) return maxima(x);
    const Array mirrored = maxima(flip(x, 3));  // first, so a probe keeps the unflipped feature maps
    return 0.5 * (maxima(x) + mirrored);
  }

 private:
  Array maxima(Array x) {
    for (nn::Module* layer : layers_) x = (*layer)(x);
    const Size2 whole(static_cast<int>(x.shape()[2]), static_cast<int>(x.shape()[3]));
    return flatten(max_pool2d(x, {.window = whole}));
  }

  std::vector<nn::Module*> layers_;
};

}  // namespace

nn::Sequential fastnet(const ModelOptions& options) {
  const Shape& image = options.image_shape;
  if ((image[0] != 1 && image[0] != 3) || image[1] < 2 || image[2] < 2) {
    throw Error(
        fmt::format("fastnet needs images of 1 or 3 channels and 2x2 or more, not {}", to_string(image)));
  }
  nn::Sequential net;
  net.append("features", Features(image[0]));
  nn::initialize(net.append("fc", nn::Linear(kWidths.back(), options.classes)),
                 nn::init::normal(1 / (kGamma * kWidths.back())));
  return net;
}

}  // namespace sluice::models
