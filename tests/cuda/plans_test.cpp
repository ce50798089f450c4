// Builds cuDNN plans for a description of an H100, which needs no GPU. That shows that cuDNN
// supports each convolution as the kernel describes it, but nothing about results or speed.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <vector>

#include "ops/convolution/plan_cuda.h"
#include "tests/support/h100.h"
#include "tests/support/scratch_cache.h"

namespace sluice::detail::cuda {
namespace {

Descriptor h100() {
  Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, testing::kH100.size(),
                 testing::kH100.data());
  properties.finalize();
  return properties;
}

struct Layer {
  ConvShapes shapes;
  Conv2dOptions options;
};

Layer layer(const Shape& x, std::int64_t filters, Size2 window, const Conv2dOptions& options) {
  const auto size = [&](std::int64_t input, int Size2::* axis) {
    const int extent = ((window.*axis - 1) * options.dilation.*axis) + 1;
    return ((input + options.padding.*axis + options.padding.*axis - extent) / options.stride.*axis) + 1;
  };
  const Shape y{x[0], filters, size(x[2], &Size2::height), size(x[3], &Size2::width)};
  return {{x, {filters, x[1] / options.groups, window.height, window.width}, y}, options};
}

/// The distinct convolutions of the CIFAR ResNets, which are the same at every depth.
std::vector<Layer> resnet_layers(std::int64_t batch, std::int64_t channels, std::int64_t side) {
  std::vector<Layer> layers{layer({batch, channels, side, side}, 16, 3, {.padding = 1})};
  for (const std::int64_t filters : {16, 32, 64}) {
    const Shape x = layers.back().shapes.y;
    const int stride = filters == 16 ? 1 : 2;
    layers.push_back(layer(x, filters, 1, {.stride = stride}));
    if (stride > 1) layers.push_back(layer(x, filters, 3, {.stride = stride, .padding = 1}));
    layers.push_back(layer(layers.back().shapes.y, filters, 3, {.padding = 1}));
  }
  return layers;
}

/// Calls `inspect(plan)` for each pass, with an addend and without where the pass takes one.
template <typename Inspect>
void plan_passes(const Layer& convolution, const Inspect& inspect,
                 ConvolutionNeeds needs = {.numerics = {.deterministic = true}}) {
  const Descriptor properties = h100();
  CAPTURE(to_string(convolution.shapes.x), to_string(convolution.shapes.weight),
          to_string(convolution.shapes.y));
  for (const ConvPass pass : {ConvPass::forward, ConvPass::backward_data, ConvPass::backward_weight}) {
    for (const bool addend : {false, true}) {
      if (addend && pass == ConvPass::backward_weight) continue;
      CAPTURE(pass, addend, needs.dtype);
      needs.accumulate = addend;
      inspect(plan_convolution({pass, convolution.shapes, convolution.options}, needs,
                               {.properties = &properties}));
    }
  }
}

void check_modest_workspace(const Plan& plan) { CHECK(plan.workspace() <= std::size_t{64} << 20U); }

TEST_CASE("every convolution of ResNet-110 at batch 128 has a plan") {
  const std::vector<Layer> layers = resnet_layers(128, 3, 28);
  REQUIRE(layers.size() == 9);
  REQUIRE(layers.back().shapes.y == Shape{128, 64, 7, 7});
  for (const Layer& convolution : layers) {
    // These do nearly all of the arithmetic.
    const Shape& weight = convolution.shapes.weight;
    const bool repeated = weight[0] == weight[1] && weight[2] == 3;
    plan_passes(convolution, [&](const Plan& plan) {
      check_modest_workspace(plan);
      if (repeated) CHECK(plan.uses_tensor_cores());
    });
  }
}

TEST_CASE("so has every one for grey images, for 32x32 images and for a short batch") {
  plan_passes(resnet_layers(128, 1, 28).front(), check_modest_workspace);
  for (const Layer& convolution : resnet_layers(16, 3, 32)) plan_passes(convolution, check_modest_workspace);
}

TEST_CASE("so has every one in 16 bits, on tensor cores, and in float32 with none") {
  for (const Layer& convolution : resnet_layers(128, 3, 28)) {
    const Shape& weight = convolution.shapes.weight;
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      plan_passes(convolution,
                  [&](const Plan& plan) {
                    CHECK((plan.uses_tensor_cores() || weight[0] != weight[1] || weight[2] != 3));
                  },
                  {.dtype = dtype});
    }
    plan_passes(convolution, [](const Plan& plan) { CHECK_FALSE(plan.uses_tensor_cores()); },
                {.numerics = {.tf32 = Tf32::off}});
  }
}

TEST_CASE("a timed choice is made once, and never in deterministic mode") {
  const testing::ScratchCache cache;
  const Descriptor properties = h100();
  const Layer stem = layer({128, 16, 28, 28}, 16, 3, {.padding = 1});
  std::vector<std::size_t> workspaces;
  ConvolutionNeeds needs{.gpu = "H100"};
  needs.seconds = [&](const Plan& plan) {
    workspaces.push_back(plan.workspace());
    return std::pow(1 + static_cast<double>(plan.workspace()), -2);
  };
  const auto plan = [&] {
    return plan_convolution({ConvPass::backward_weight, stem.shapes, stem.options}, needs,
                            {.properties = &properties});
  };
  const std::size_t chosen = plan().workspace();
  REQUIRE(std::ranges::min(workspaces) < std::ranges::max(workspaces));
  CHECK(chosen == std::ranges::max(workspaces));

  workspaces.clear();
  CHECK(plan().workspace() == chosen);
  needs.gpu = "another";
  needs.numerics.deterministic = true;
  plan();
  CHECK(workspaces.empty());
  needs.numerics.deterministic = false;
  plan();
  CHECK_FALSE(workspaces.empty());
}

TEST_CASE("a plan keeps to a limit on its workspace, and avoids the engines that failed a trial") {
  const testing::ScratchCache cache;
  const Descriptor properties = h100();
  const Layer stem = layer({128, 16, 28, 28}, 16, 3, {.padding = 1});
  std::size_t least = SIZE_MAX;
  ConvolutionNeeds needs{.gpu = "H100"};
  needs.seconds = [&](const Plan& plan) {
    least = std::min(least, plan.workspace());
    return std::pow(1 + static_cast<double>(plan.workspace()), -2);
  };
  const auto plan = [&] {
    return plan_convolution({ConvPass::backward_weight, stem.shapes, stem.options}, needs,
                            {.properties = &properties});
  };
  const Plan greedy = plan();
  REQUIRE(greedy.workspace() > least);
  needs.workspace_limit = greedy.workspace() - 1;
  CHECK(plan().workspace() < greedy.workspace());
  needs.workspace_limit = 0;
  CHECK(plan().workspace() <= least);

  needs.workspace_limit = SIZE_MAX;
  needs.refused_engines = {greedy.engine()};
  CHECK(plan().engine() != greedy.engine());
}

TEST_CASE("awkward shapes have plans") {
  for (const Layer& convolution : {
           layer({1, 1, 1, 1}, 1, 1, {}),
           layer({2, 5, 9, 7}, 3, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}}),
           layer({2, 3, 8, 8}, 4, 2, {.stride = 3}),                     // rows that no window reads
           layer({2, 3, 4, 4}, 4, 1, {.padding = 2}),                    // windows of nothing but padding
           layer({3, 6, 5, 5}, 7, 5, {}),                                // one output pixel
           layer({64, 1, 28, 28}, 20, 5, {}),                            // LeNet's first layer
           layer({8, 3, 224, 224}, 64, 7, {.stride = 2, .padding = 3}),  // an ImageNet stem
           layer({32, 96, 28, 28}, 96, 5, {.stride = 2, .padding = 2, .groups = 96}),
           layer({8, 128, 14, 14}, 128, 3, {.padding = 1, .groups = 32}),
           layer({2, 6, 9, 9}, 4, 3, {.padding = 1, .dilation = {2, 3}, .groups = 2}),
       }) {
    plan_passes(convolution, check_modest_workspace);
  }
}

TEST_CASE("what cuDNN refuses becomes an error of one line") {
  Layer wrong = layer({2, 3, 8, 8}, 4, 3, {});
  wrong.shapes.y[2] += 1;
  const Descriptor properties = h100();
  using Catch::Matchers::ContainsSubstring;
  CHECK_THROWS_WITH(
      plan_convolution({ConvPass::forward, wrong.shapes, wrong.options}, {}, {.properties = &properties}),
      ContainsSubstring("CUDNN_STATUS_BAD_PARAM") && !ContainsSubstring("\n"));
}

}  // namespace
}  // namespace sluice::detail::cuda
