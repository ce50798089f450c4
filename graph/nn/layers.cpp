#include <sluice/nn/layers.h>
#include <sluice/ops.h>

#include <algorithm>
#include <cmath>

#include "graph/nn/weights.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {

Shape detail::parameter_shape(std::string_view layer, const Shape& shape, Where where) {
  checked_call(layer, where, [&] {
    require(std::ranges::min(shape) > 0, "all sizes must be positive, but the weight would be {}", shape);
  });
  return shape;
}

void detail::check_dropout(std::string_view layer, double probability, Where where) {
  checked_call(layer, where, [&] {
    require(probability >= 0 && probability <= 1, "the probability of dropout must be from 0 to 1, but is {}",
            probability);
  });
}

namespace nn {
namespace {

using detail::kNoDecay;
using detail::options_in;
using detail::parameter_shape;

/// Returns a weight with He (Kaiming) initialisation. The first axis of `shape` counts the outputs.
Array initial_weight(std::string_view layer, const Shape& shape, DType dtype, Where where) {
  const detail::Attribution attribution(where);
  const std::int64_t fan_in = parameter_shape(layer, shape, where).size() / shape[0];
  return astype(
      randn(shape, {promote_types(dtype, DType::float32)}) * std::sqrt(2 / static_cast<double>(fan_in)),
      dtype);
}

/// Holds what differs between 1D, 2D and 3D convolutions.
template <typename Size>
struct Axes;
template <>
struct Axes<int> {
  static constexpr auto kConvolve = conv1d;
  static constexpr auto kTransposed = conv_transpose1d;
  static Shape of(int window) { return {window}; }
};
template <>
struct Axes<Size2> {
  static constexpr auto kConvolve = conv2d;
  static constexpr auto kTransposed = conv_transpose2d;
  static Shape of(Size2 window) { return {window.height, window.width}; }
};
template <>
struct Axes<Size3> {
  static constexpr auto kConvolve = conv3d;
  static constexpr auto kTransposed = conv_transpose3d;
  static Shape of(Size3 window) { return {window.depth, window.height, window.width}; }
};

/// Returns an initial weight of shape (whole, grouped / groups, window...).
Array grouped_weight(std::string_view kind, std::int64_t whole, std::int64_t grouped, int groups,
                     const Shape& window, DType dtype, Where where) {
  const std::string layer = fmt::format("{}{}d", kind, window.rank());
  detail::checked_call(layer, where, [&] {
    detail::require(groups > 0 && whole % groups == 0 && grouped % groups == 0,
                    "the channels and filters, {} and {}, do not both divide into {} groups", whole, grouped,
                    groups);
  });
  return initial_weight(layer, detail::joined({whole, grouped / groups}, window), dtype, where);
}

Array with_bias(const Array& y, const Array& bias, Where where) {
  if (!bias.defined()) return y;
  const detail::Attribution attribution(where);
  return y + reshape(astype(bias, y.dtype()), detail::along_axis(bias.size(), 1, y.rank()));
}

}  // namespace

Linear::Linear(std::int64_t inputs, std::int64_t outputs, const LinearOptions& options, Where where)
    : weight_(add_parameter("weight", initial_weight("Linear", {outputs, inputs}, options.dtype, where),
                            options_in(options.dtype), where)),
      bias_(options.bias ? add_parameter("bias", zeros({outputs}, {options.dtype}),
                                         options_in(options.dtype, kNoDecay))
                         : Array()) {}

Array Linear::forward(const Array& x) { return linear(x, weight_, bias_, caller()); }

template <typename Size>
Conv<Size>::Conv(std::int64_t channels, std::int64_t filters, Size window, const ConvOptions<Size>& options,
                 Where where)
    : options_{options.stride, options.padding, options.dilation, options.groups},
      weight_(add_parameter("weight",
                            grouped_weight("Conv", filters, channels, options.groups, Axes<Size>::of(window),
                                           options.dtype, where),
                            options_in(options.dtype), where)),
      bias_(options.bias ? add_parameter("bias", zeros({filters}, {options.dtype}),
                                         options_in(options.dtype, kNoDecay))
                         : Array()) {}

template <typename Size>
Array Conv<Size>::forward(const Array& x) {
  return with_bias(Axes<Size>::kConvolve(x, weight_, options_, caller()), bias_, caller());
}

template <typename Size>
ConvTranspose<Size>::ConvTranspose(std::int64_t channels, std::int64_t filters, Size window,
                                   const ConvTransposeOptions<Size>& options, Where where)
    : options_{options.stride, options.padding, options.output_padding, options.dilation, options.groups},
      weight_(add_parameter("weight",
                            grouped_weight("ConvTranspose", channels, filters, options.groups,
                                           Axes<Size>::of(window), options.dtype, where),
                            options_in(options.dtype), where)),
      bias_(options.bias ? add_parameter("bias", zeros({filters}, {options.dtype}),
                                         options_in(options.dtype, kNoDecay))
                         : Array()) {}

template <typename Size>
Array ConvTranspose<Size>::forward(const Array& x) {
  return with_bias(Axes<Size>::kTransposed(x, weight_, options_, caller()), bias_, caller());
}

template class Conv<int>;
template class Conv<Size2>;
template class Conv<Size3>;
template class ConvTranspose<int>;
template class ConvTranspose<Size2>;
template class ConvTranspose<Size3>;

Embedding::Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& options, Where where)
    : weight_(add_parameter(
          "weight", randn(parameter_shape("Embedding", {count, width}, where), {options.dtype}, where),
          options_in(options.dtype, {.sparse = options.sparse}), where)) {}

Array Embedding::forward(const Array& x) { return embedding(x, weight_, caller()); }

BatchNorm::BatchNorm(std::int64_t channels, const BatchNormOptions& options, Where where)
    : options_(options) {
  const detail::Attribution attribution(where);
  detail::checked_call("BatchNorm", where, [&] {
    detail::require(channels > 0, "needs at least one channel, but got {}", channels);
    detail::require(options.dtype == DType::float32 || options.dtype == DType::float64,
                    "keeps its statistics in float32 or float64, but was asked for {}",
                    to_string(options.dtype));
  });
  const ArrayOptions typed{options.dtype};
  arrays_ = {.gamma = add_parameter("gamma", ones({channels}, typed), {.trainable = !options.fix_gamma}),
             .beta = add_parameter("beta", zeros({channels}, typed), kNoDecay),
             .running_mean = add_buffer("running_mean", zeros({channels}, typed)),
             .running_variance = add_buffer("running_variance", ones({channels}, typed))};
}

Array BatchNorm::forward(const Array& x) {
  return batch_norm(x, arrays_,
                    {.training = training(), .momentum = options_.momentum, .epsilon = options_.epsilon},
                    caller());
}

LayerNorm::LayerNorm(std::int64_t width, const LayerNormOptions& options, Where where)
    : epsilon_(options.epsilon),
      gamma_(add_parameter("gamma", ones(parameter_shape("LayerNorm", {width}, where), {options.dtype}),
                           options_in(options.dtype), where)),
      beta_(add_parameter("beta", zeros({width}, {options.dtype}), options_in(options.dtype, kNoDecay))) {}

Array LayerNorm::forward(const Array& x) { return layer_norm(x, gamma_, beta_, epsilon_, caller()); }

RmsNorm::RmsNorm(std::int64_t width, const RmsNormOptions& options, Where where)
    : epsilon_(options.epsilon),
      gamma_(add_parameter("gamma", ones(parameter_shape("RmsNorm", {width}, where), {options.dtype}),
                           options_in(options.dtype), where)) {}

Array RmsNorm::forward(const Array& x) { return rms_norm(x, gamma_, epsilon_, caller()); }

GatedMlp::GatedMlp(std::int64_t width, std::int64_t hidden, const LinearOptions& options, Where where)
    : gate_(&add("gate", Linear(width, hidden, options, where))),
      up_(&add("up", Linear(width, hidden, options, where))),
      down_(&add("down", Linear(hidden, width, options, where))) {}

Array GatedMlp::forward(const Array& x) {
  const Array gate = (*gate_)(x, caller());
  return (*down_)(swiglu(gate, (*up_)(x, caller()), caller()), caller());
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options, Where where)
    : groups_(groups),
      epsilon_(options.epsilon),
      gamma_(add_parameter("gamma", ones(parameter_shape("GroupNorm", {channels}, where), {options.dtype}),
                           options_in(options.dtype), where)),
      beta_(add_parameter("beta", zeros({channels}, {options.dtype}), options_in(options.dtype, kNoDecay))) {
  detail::checked_call("GroupNorm", where, [&] {
    detail::require(groups > 0 && channels % groups == 0, "{} channels do not divide into {} groups",
                    channels, groups);
  });
}

Array GroupNorm::forward(const Array& x) { return group_norm(x, groups_, gamma_, beta_, epsilon_, caller()); }

Dropout::Dropout(double probability, Where where) : probability_(probability) {
  detail::check_dropout("Dropout", probability, where);
}

Array Dropout::forward(const Array& x) { return training() ? dropout(x, probability_, caller()) : x; }

Prelu::Prelu(std::int64_t channels, Where where) : Prelu(channels, PreluOptions(), where) {}

Prelu::Prelu(std::int64_t channels, const PreluOptions& options, Where where)
    : slope_(add_parameter("slope", full(parameter_shape("Prelu", {channels}, where), 0.25, {options.dtype}),
                           options_in(options.dtype, kNoDecay), where)) {}

Array Prelu::forward(const Array& x) { return prelu(x, slope_, caller()); }

Array Function::forward(const Array& x) { return function_(x); }

MaxPool1d::MaxPool1d(const Pool1dOptions& options)
    : Function([=](const Array& x) { return max_pool1d(x, options, caller()); }) {}
MaxPool2d::MaxPool2d(const Pool2dOptions& options)
    : Function([=](const Array& x) { return max_pool2d(x, options, caller()); }) {}
MaxPool3d::MaxPool3d(const Pool3dOptions& options)
    : Function([=](const Array& x) { return max_pool3d(x, options, caller()); }) {}
AvgPool1d::AvgPool1d(const Pool1dOptions& options)
    : Function([=](const Array& x) { return avg_pool1d(x, options, caller()); }) {}
AvgPool2d::AvgPool2d(const Pool2dOptions& options)
    : Function([=](const Array& x) { return avg_pool2d(x, options, caller()); }) {}
AvgPool3d::AvgPool3d(const Pool3dOptions& options)
    : Function([=](const Array& x) { return avg_pool3d(x, options, caller()); }) {}
AdaptiveAvgPool::AdaptiveAvgPool(const Shape& sizes)
    : Function([=](const Array& x) { return adaptive_avg_pool(x, sizes, caller()); }) {}
AdaptiveMaxPool::AdaptiveMaxPool(const Shape& sizes)
    : Function([=](const Array& x) { return adaptive_max_pool(x, sizes, caller()); }) {}
Resize::Resize(const Shape& sizes, const ResizeOptions& options)
    : Function([=](const Array& x) { return resize(x, sizes, options, caller()); }) {}
LeakyRelu::LeakyRelu(double slope)
    : Function([=](const Array& x) { return leaky_relu(x, slope, caller()); }) {}
Softmax::Softmax(int axis) : Function([=](const Array& x) { return softmax(x, axis, caller()); }) {}
GlobalAvgPool2d::GlobalAvgPool2d()
    : Function([](const Array& x) { return global_avg_pool2d(x, caller()); }) {}
Flatten::Flatten() : Function([](const Array& x) { return flatten(x, caller()); }) {}
Relu::Relu() : Function([](const Array& x) { return relu(x, caller()); }) {}
GeluTanh::GeluTanh() : Function([](const Array& x) { return gelu_tanh(x, caller()); }) {}
Gelu::Gelu() : Function([](const Array& x) { return gelu(x, caller()); }) {}
Silu::Silu() : Function([](const Array& x) { return silu(x, caller()); }) {}
HardSwish::HardSwish() : Function([](const Array& x) { return hard_swish(x, caller()); }) {}
HardSigmoid::HardSigmoid() : Function([](const Array& x) { return hard_sigmoid(x, caller()); }) {}
Sigmoid::Sigmoid() : Function([](const Array& x) { return sigmoid(x, caller()); }) {}
Tanh::Tanh() : Function([](const Array& x) { return tanh(x, caller()); }) {}

}  // namespace nn
}  // namespace sluice
