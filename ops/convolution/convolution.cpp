#include "ops/convolution/convolution.h"

#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

ConvShapes conv_shapes(const Shape& x, const Shape& weight, const Conv2dOptions& options) {
  require(x.rank() == 4 && weight.rank() == 4,
          "needs an input (N, C, H, W) and a weight (filters, C, height, width), but got {} and {}", x,
          weight);
  require(x[1] == weight[1], "the weight {} takes {} channels, but the input {} has {}", weight, weight[1], x,
          x[1]);
  const auto [stride, padding] = options;
  require(stride.height > 0 && stride.width > 0, "the stride ({}, {}) must be positive", stride.height,
          stride.width);
  require(padding.height >= 0 && padding.width >= 0, "the padding ({}, {}) is negative", padding.height,
          padding.width);
  require(weight[2] > 0 && weight[3] > 0, "the weight {} has an empty window", weight);
  const std::int64_t spare_rows = x[2] + (2 * std::int64_t{padding.height}) - weight[2];
  const std::int64_t spare_columns = x[3] + (2 * std::int64_t{padding.width}) - weight[3];
  require(spare_rows >= 0 && spare_columns >= 0,
          "the window of the weight {} is larger than the input {} with padding ({}, {})", weight, x,
          padding.height, padding.width);
  return {.x = x,
          .weight = weight,
          .y = {x[0], weight[0], (spare_rows / stride.height) + 1, (spare_columns / stride.width) + 1}};
}

}  // namespace

std::string_view Convolution::name() const {
  constexpr std::array kNames = {"conv2d", "conv2d_backward_data", "conv2d_backward_weight"};
  return kNames.at(static_cast<std::size_t>(pass));
}

void Convolution::describe(Attributes& attributes) const {
  attributes.add("stride_height", options.stride.height);
  attributes.add("stride_width", options.stride.width);
  attributes.add("padding_height", options.padding.height);
  attributes.add("padding_width", options.padding.width);
  if (biased) attributes.add("bias", 1);
  if (relu) attributes.add("relu", 1);
}

double Convolution::products(std::span<const TensorType> /*inputs*/) const {
  return static_cast<double>(shapes.y.size()) * static_cast<double>(shapes.weight.size()) /
         static_cast<double>(shapes.weight[0]);
}

std::vector<TensorType> Convolution::infer(std::span<const TensorType> inputs) const {
  require_floats(inputs);
  if (pass == ConvPass::forward) return {inputs[0].with(shapes.y)};
  if (pass == ConvPass::backward_data) return {inputs[0].with(shapes.x)};
  return {inputs[0].with(shapes.weight).with(widens ? DType::float32 : inputs[0].dtype)};
}

Saved Convolution::saves(Slots wanted) const {
  return {.inputs = (contains(wanted, 0) ? slots(1) : 0) | (contains(wanted, 1) ? slots(0) : 0)};
}

std::vector<Array> Convolution::gradient(const Backward& backward) const {
  using enum ConvPass;
  const Array& g = backward.gradient();
  const Array& first = backward.inputs[0];
  const Array& second = backward.inputs[1];
  const auto run = [&](ConvPass other, const Array& a, const Array& b) {
    return apply(Convolution(other, shapes, options), {a, b});
  };
  // The weight's comes first, so that the images' is still in cache for the layer before.
  std::vector<Array> gradients(2);
  if (backward.wants(1)) {
    gradients[1] = pass == backward_data ? run(backward_weight, g, first)
                                         : run(pass == forward ? backward_weight : forward, first, g);
  }
  if (backward.wants(0)) {
    gradients[0] = pass == backward_weight ? run(backward_data, second, g)
                                           : run(pass == forward ? backward_data : forward, g, second);
  }
  return gradients;
}

}  // namespace detail

Array conv2d(const Array& x, const Array& weight, const Conv2dOptions& options, Where where) {
  return detail::checked_call("conv2d", where, [&] {
    const detail::ConvShapes shapes = detail::conv_shapes(x.shape(), weight.shape(), options);
    if (x.size() > 0 && weight.size() > 0) {
      return detail::apply(detail::Convolution(detail::ConvPass::forward, shapes, options), {x, weight},
                           where);
    }
    detail::require_floats(std::array{detail::data_of(x).type, detail::data_of(weight).type});
    // A sum of no products is zero, and unlike `zeros` it keeps both operands on the tape.
    const detail::Attribution attribution(where);
    return broadcast_to(sum(reshape(x, {x.size(), 1}) * reshape(weight, {weight.size()})), shapes.y);
  });
}

}  // namespace sluice
