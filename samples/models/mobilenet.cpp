#include <fmt/format.h>

#include <vector>

#include "models/blocks.h"
#include "models/models.h"

namespace sluice::models {
namespace {

Array relu6(const Array& x, Where /*where*/) { return clip(x, 0, 6); }

/// Scales each channel by a gate that depends on all the channels' means.
class SqueezeExcite : public nn::Module {
 public:
  SqueezeExcite(int channels, int squeezed)
      : squeeze_(add("fc1", nn::Conv2d(channels, squeezed, 1))),
        excite_(add("fc2", nn::Conv2d(squeezed, channels, 1))) {}

 protected:
  Array forward(const Array& x) override {
    return x * hard_sigmoid(excite_(relu(squeeze_(global_avg_pool2d(x)))));
  }

 private:
  nn::Module& squeeze_;
  nn::Module& excite_;
};

struct BlockOptions {
  int expanded;
  int filters;
  int window = 3;
  int stride = 1;
  Activation activation = relu6;
  /// Sets the width of the squeeze-and-excitation gate, or is 0 for no gate.
  int squeezed = 0;
};

/// Expands the channels, convolves depthwise and projects back. It adds the input if the shapes match.
class InvertedResidual : public nn::Sequential {
 public:
  InvertedResidual(int channels, const BlockOptions& block, double epsilon)
      : residual_(block.stride == 1 && channels == block.filters) {
    const int wide = block.expanded;
    ConvNormOptions how{.activation = block.activation, .epsilon = epsilon};
    if (wide != channels) append("expand", ConvNorm(channels, wide, 1, how));
    how.stride = block.stride;
    how.groups = wide;
    append("depthwise", ConvNorm(wide, wide, block.window, how));
    if (block.squeezed > 0) append("gate", SqueezeExcite(wide, block.squeezed));
    append("project", ConvNorm(wide, block.filters, 1, {.activation = nullptr, .epsilon = epsilon}));
  }

 protected:
  Array forward(const Array& x) override {
    return residual_ ? x + Sequential::forward(x) : Sequential::forward(x);
  }

 private:
  bool residual_;
};

}  // namespace

nn::Sequential mobilenet(const ModelOptions& options) {
  nn::Sequential net;
  int channels = 32;
  int number = 0;
  net.append("stem", ConvNorm(options.image_shape[0], channels, 3, {.stride = 2}));
  for (const int filters : {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024}) {
    const int stride = ++number > 1 && filters != channels ? 2 : 1;
    net.append(fmt::format("depthwise{}", number),
               ConvNorm(channels, channels, 3, {.stride = stride, .groups = channels}));
    net.append(fmt::format("pointwise{}", number), ConvNorm(channels, filters, 1));
    channels = filters;
  }
  append_classifier(net, channels, options.classes);
  return net;
}

nn::Sequential mobilenet_v2(const ModelOptions& options) {
  struct Stage {
    int expansion;
    int filters;
    int blocks;
    int stride;
  };
  nn::Sequential net;
  int channels = 32;
  int number = 0;
  net.append("stem", ConvNorm(options.image_shape[0], channels, 3, {.stride = 2, .activation = relu6}));
  for (const Stage& stage : {Stage{1, 16, 1, 1},
                             {6, 24, 2, 2},
                             {6, 32, 3, 2},
                             {6, 64, 4, 2},
                             {6, 96, 3, 1},
                             {6, 160, 3, 2},
                             {6, 320, 1, 1}}) {
    for (int block = 0; block < stage.blocks; ++block) {
      const BlockOptions how{.expanded = stage.expansion * channels,
                             .filters = stage.filters,
                             .stride = block == 0 ? stage.stride : 1};
      net.append(fmt::format("block{}", ++number), InvertedResidual(channels, how, 1e-5));
      channels = stage.filters;
    }
  }
  net.append("head", ConvNorm(channels, 1280, 1, {.activation = relu6}));
  append_classifier(net, 1280, options.classes, 0.2);
  return net;
}

nn::Sequential mobilenet_v3_small(const ModelOptions& options) {
  constexpr double kEpsilon = 1e-3;
  const std::vector<BlockOptions> blocks = {
      {16, 16, 3, 2, relu, 8},          {72, 24, 3, 2, relu, 0},         {88, 24, 3, 1, relu, 0},
      {96, 40, 5, 2, hard_swish, 24},   {240, 40, 5, 1, hard_swish, 64}, {240, 40, 5, 1, hard_swish, 64},
      {120, 48, 5, 1, hard_swish, 32},  {144, 48, 5, 1, hard_swish, 40}, {288, 96, 5, 2, hard_swish, 72},
      {576, 96, 5, 1, hard_swish, 144}, {576, 96, 5, 1, hard_swish, 144}};
  nn::Sequential net;
  int channels = 16;
  int number = 0;
  net.append("stem", ConvNorm(options.image_shape[0], channels, 3,
                              {.stride = 2, .activation = hard_swish, .epsilon = kEpsilon}));
  for (const BlockOptions& block : blocks) {
    net.append(fmt::format("block{}", ++number), InvertedResidual(channels, block, kEpsilon));
    channels = block.filters;
  }
  net.append("head", ConvNorm(channels, 576, 1, {.activation = hard_swish, .epsilon = kEpsilon}));
  net.append(nn::GlobalAvgPool2d());
  net.append(nn::Flatten());
  net.append("hidden", nn::Linear(576, 1024));
  net.append(nn::HardSwish());
  net.append(nn::Dropout(0.2));
  net.append("fc", nn::Linear(1024, options.classes));
  return net;
}

}  // namespace sluice::models
