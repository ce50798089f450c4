#include <utility>
#include <vector>

#include "models/blocks.h"
#include "models/models.h"

namespace sluice::models {
namespace {

struct Layer {
  int filters;
  int window;
  int stride = 1;
};

enum class Pool : std::uint8_t { none, average, max, halve };

/// Describes an optional pooling layer followed by convolutions.
struct Branch {
  std::vector<Layer> layers{};
  Pool pool = Pool::none;
};

/// Builds a branch, and sets `channels` to its number of output channels.
nn::Sequential make_branch(const Branch& branch, std::int64_t& channels) {
  const Pool2dOptions pooling{.window = 3, .stride = branch.pool == Pool::halve ? 2 : 1, .padding = 1};
  nn::Sequential path;
  if (branch.pool == Pool::average) path.append(nn::AvgPool2d(pooling));
  if (branch.pool == Pool::max || branch.pool == Pool::halve) path.append(nn::MaxPool2d(pooling));
  for (const Layer& layer : branch.layers) {
    path.append(ConvNorm(channels, layer.filters, layer.window, {.stride = layer.stride, .bias = true}));
    channels = layer.filters;
  }
  return path;
}

/// Runs parallel branches and concatenates their channels. The constructor sets `channels` to the total.
class Mixed : public nn::Module {
 public:
  Mixed(const std::vector<Branch>& branches, std::int64_t& channels) {
    const std::int64_t inputs = std::exchange(channels, 0);
    for (const Branch& branch : branches) {
      std::int64_t outputs = inputs;
      paths_.push_back(&add("branch" + std::to_string(paths_.size()), make_branch(branch, outputs)));
      channels += outputs;
    }
  }

 protected:
  Array forward(const Array& x) override {
    std::vector<Array> outputs;
    for (nn::Module* path : paths_) outputs.push_back((*path)(x));
    return concatenate(outputs, 1);
  }

 private:
  std::vector<nn::Module*> paths_;
};

using Blocks = std::vector<std::pair<const char*, std::vector<Branch>>>;

Blocks small_blocks() {
  const auto pair = [](int single, int wide) {
    return std::vector<Branch>{{.layers = {{single, 1}}}, {.layers = {{wide, 3}}}};
  };
  const auto halving = [](int filters) {
    return std::vector<Branch>{{.layers = {{filters, 3, 2}}}, {.pool = Pool::halve}};
  };
  return {{"in3a", pair(32, 32)},   {"in3b", pair(32, 48)},  {"in3c", halving(80)},  {"in4a", pair(112, 48)},
          {"in4b", pair(96, 64)},   {"in4c", pair(80, 80)},  {"in4d", pair(48, 96)}, {"in4e", halving(96)},
          {"in5a", pair(176, 160)}, {"in5b", pair(176, 160)}};
}

/// Holds the number of filters of a 1x1 convolution, and of the 3x3 convolutions after it.
struct Widths {
  int reduced;
  int wide;
};

Blocks large_blocks() {
  const auto mixed = [](int single, Widths once, Widths twice, int pooled, Pool pool = Pool::average) {
    return std::vector<Branch>{{.layers = {{single, 1}}},
                               {.layers = {{once.reduced, 1}, {once.wide, 3}}},
                               {.layers = {{twice.reduced, 1}, {twice.wide, 3}, {twice.wide, 3}}},
                               {.layers = {{pooled, 1}}, .pool = pool}};
  };
  const auto halving = [](Widths once, Widths twice) {
    return std::vector<Branch>{{.layers = {{once.reduced, 1}, {once.wide, 3, 2}}},
                               {.layers = {{twice.reduced, 1}, {twice.wide, 3}, {twice.wide, 3, 2}}},
                               {.pool = Pool::halve}};
  };
  return {{"in3a", mixed(64, {64, 64}, {64, 96}, 32)},
          {"in3b", mixed(64, {64, 96}, {64, 96}, 64)},
          {"in3c", halving({128, 160}, {64, 96})},
          {"in4a", mixed(224, {64, 96}, {96, 128}, 128)},
          {"in4b", mixed(192, {96, 128}, {96, 128}, 128)},
          {"in4c", mixed(160, {128, 160}, {128, 160}, 128)},
          {"in4d", mixed(96, {128, 192}, {160, 192}, 128)},
          {"in4e", halving({128, 192}, {192, 256})},
          {"in5a", mixed(352, {192, 320}, {160, 224}, 128)},
          {"in5b", mixed(352, {192, 320}, {192, 224}, 128, Pool::max)}};
}

}  // namespace

nn::Sequential inception_bn(const ModelOptions& options) {
  const bool small = options.image_shape[1] <= 32;
  std::int64_t channels = options.image_shape[0];
  nn::Sequential net;
  net.append("stage1", make_branch({.layers = {small ? Layer{96, 3} : Layer{64, 7, 2}}}, channels));
  if (!small) {
    net.append(nn::MaxPool2d({.window = 3, .stride = 2}));
    net.append("stage2", make_branch({.layers = {{64, 1}, {192, 3}}}, channels));
    net.append(nn::MaxPool2d({.window = 3, .stride = 2}));
  }
  for (const auto& [name, branches] : small ? small_blocks() : large_blocks())
    net.append(name, Mixed(branches, channels));
  append_classifier(net, channels, options.classes);
  return net;
}

}  // namespace sluice::models
