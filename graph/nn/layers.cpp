#include <sluice/nn/layers.h>
#include <sluice/ops.h>

#include <algorithm>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::nn {
namespace {

constexpr ParameterOptions kNoDecay{.decay = false};

/// He's initialisation. The first axis of `shape` counts the outputs.
Array initial_weight(std::string_view layer, const Shape& shape, Where where) {
  return detail::checked_call(layer, where, [&] {
    detail::require(std::ranges::min(shape) > 0, "all sizes must be positive, but the weight would be {}",
                    shape);
    const detail::Attribution attribution(where);
    const std::int64_t fan_in = shape.size() / shape[0];
    return randn(shape) * std::sqrt(2 / static_cast<double>(fan_in));
  });
}

}  // namespace

Linear::Linear(std::int64_t inputs, std::int64_t outputs, const LinearOptions& options, Where where)
    : weight_(add_parameter("weight", initial_weight("Linear", {outputs, inputs}, where), {}, where)),
      bias_(options.bias ? add_parameter("bias", zeros({outputs}), kNoDecay) : Array()) {}

Array Linear::forward(const Array& x) { return linear(x, weight_, bias_, caller()); }

Conv2d::Conv2d(std::int64_t channels, std::int64_t filters, Size2 window, const Conv2dOptions& options,
               Where where)
    : options_{.stride = options.stride, .padding = options.padding},
      weight_(add_parameter("weight",
                            initial_weight("Conv2d", {filters, channels, window.height, window.width}, where),
                            {}, where)),
      bias_(options.bias ? add_parameter("bias", zeros({filters}), kNoDecay) : Array()) {}

Array Conv2d::forward(const Array& x) {
  const detail::Attribution attribution(caller());
  const Array y = conv2d(x, weight_, options_);
  return bias_.defined() ? y + reshape(astype(bias_, y.dtype()), {-1, 1, 1}) : y;
}

BatchNorm::BatchNorm(std::int64_t channels, const BatchNormOptions& options, Where where)
    : options_(options) {
  const detail::Attribution attribution(where);
  detail::checked_call("BatchNorm", where, [&] {
    detail::require(channels > 0, "needs at least one channel, but got {}", channels);
  });
  arrays_ = {.gamma = add_parameter("gamma", ones({channels}), {.trainable = !options.fix_gamma}),
             .beta = add_parameter("beta", zeros({channels}), kNoDecay),
             .running_mean = add_buffer("running_mean", zeros({channels})),
             .running_variance = add_buffer("running_variance", ones({channels}))};
}

Array BatchNorm::forward(const Array& x) {
  return batch_norm(x, arrays_,
                    {.training = training(), .momentum = options_.momentum, .epsilon = options_.epsilon},
                    caller());
}

Array MaxPool2d::forward(const Array& x) { return max_pool2d(x, options_, caller()); }
Array AvgPool2d::forward(const Array& x) { return avg_pool2d(x, options_, caller()); }
Array GlobalAvgPool2d::forward(const Array& x) { return global_avg_pool2d(x, caller()); }
Array Flatten::forward(const Array& x) { return flatten(x, caller()); }
Array Relu::forward(const Array& x) { return relu(x, caller()); }
Array Tanh::forward(const Array& x) { return sluice::tanh(x, caller()); }

}  // namespace sluice::nn
