#include "ops/normalization/batch_norm.h"

#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/normalization.h>
#include <sluice/ops/reduction.h>

#include <array>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/recorder.h"
#include "ops/core/tape.h"
#include "ops/kernel/elements.h"

namespace sluice {
namespace detail {
namespace {

ReduceOptions over_all_but_channels(const Shape& x, bool keepdims) {
  ReduceOptions options{.axes = {0}, .keepdims = keepdims};
  for (int axis = 2; axis < x.rank(); ++axis) options.axes.push_back(axis);
  return options;
}

/// Reshapes a vector of per-channel values so that it broadcasts against `x`.
Array per_channel(const Array& values, const Shape& x) {
  return reshape(values, along_axis(x[1], 1, x.rank()));
}

/// Computes the gradient with primitive operators, so that it can be differentiated again.
std::vector<Array> differentiable_gradient(const Array& g, const Array& x, const Array& gamma,
                                           double epsilon) {
  const ReduceOptions kept = over_all_but_channels(x.shape(), true);
  const ReduceOptions dropped = over_all_but_channels(x.shape(), false);
  const Array centred = x - mean(x, kept);
  const Array deviation = sqrt(mean(square(centred), kept) + epsilon);
  const Array normal = centred / deviation;
  const Array projected = g - mean(g, kept) - (normal * mean(g * normal, kept));
  return {projected * (per_channel(gamma, x.shape()) / deviation), sum(g * normal, dropped), sum(g, dropped)};
}

/// Computes batch norm with primitive operators for float64, which the kernels do not support.
Array plain_batch_norm(const Array& x, BatchNormState state, const BatchNormOptions& options) {
  const ReduceOptions totals = over_all_but_channels(x.shape(), false);
  const Array centre = options.training ? mean(x, totals) : state.running_mean;
  const Array variance = options.training ? var(x, {totals.axes, totals.keepdims}) : state.running_variance;
  if (options.training) {
    const double count = static_cast<double>(x.size()) / static_cast<double>(x.shape()[1]);
    const auto blend = [&](Array& running, const Array& batch) {
      const Array blended = (options.momentum * running) + ((1 - options.momentum) * batch);
      running.assign(where(isfinite(blended), blended, running));
    };
    blend(state.running_mean, alias_of(centre));
    blend(state.running_variance, count / (count - 1) * alias_of(variance));
  }
  const Array scale = state.gamma / sqrt(astype(variance, x.dtype()) + options.epsilon);
  return ((x - per_channel(centre, x.shape())) * per_channel(scale, x.shape())) +
         per_channel(state.beta, x.shape());
}

void check_call(const Array& x, const BatchNormState& state, const BatchNormOptions& options) {
  require(x.rank() >= 2, "needs an input (N, C, ...), but got {}", x.shape());
  for (const auto& [name, array] : {std::pair{"gamma", &state.gamma},
                                    {"beta", &state.beta},
                                    {"running_mean", &state.running_mean},
                                    {"running_variance", &state.running_variance}}) {
    require(array->defined(), "{} is an undefined Array", name);
    require(array->shape() == Shape{x.shape()[1]}, "the input {} has {} channels, but {} is {}", x.shape(),
            x.shape()[1], name, array->shape());
    if (require_floats({x}) == DType::float64) {
      require_floats({*array});
    } else {
      require_float32({&data_of(*array).type, 1});
    }
  }
  require(!options.training || (x.shape()[1] > 0 && x.size() / x.shape()[1] != 1),
          "training needs at least two values in each channel, but the input is {}; use a larger batch, or "
          "evaluation mode",
          x.shape());
  require(options.epsilon >= 0, "epsilon must not be negative, but is {}", options.epsilon);
  require(options.momentum >= 0 && options.momentum <= 1, "the momentum must be from 0 to 1, but is {}",
          options.momentum);
}

}  // namespace

void BatchNormTrain::describe(Attributes& attributes) const {
  attributes.add("momentum", momentum);
  attributes.add("epsilon", epsilon);
  epilogue.describe(attributes);
}

std::vector<TensorType> BatchNormTrain::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  return {inputs[0].with(x), inputs[1].with(Shape{2, x[1]}), inputs[3], inputs[4]};
}

Slots BatchNormTrain::in_place(std::size_t output) const { return output >= 2 ? slots(output + 1) : 0; }

Saved BatchNormTrain::saves(Slots /*wanted*/) const {
  return {.inputs = slots(0, 1, 2), .outputs = slots(1)};
}

std::vector<Array> BatchNormTrain::gradient(const Backward& backward) const {
  const std::span<const Array> in = backward.inputs;
  std::vector<Array> gradients =
      is_taping() ? differentiable_gradient(astype(backward.gradient(), DType::float32),
                                            astype(in[0], DType::float32), in[1], epsilon)
                  : apply_into(BatchNormBackward(),
                               {backward.gradient(), in[0], in[1], in[2], backward.outputs[1]}, {});
  gradients.resize(in.size());
  return gradients;
}

std::vector<TensorType> AddBatchNorm::infer(std::span<const TensorType> inputs) const {
  std::vector<TensorType> types = norm.infer(inputs);
  types.push_back(inputs[0].with(Layout::row_major));
  return types;
}

std::vector<TensorType> BatchNormRemat::infer(std::span<const TensorType> inputs) const {
  return {inputs[0].with(Layout::row_major)};
}

void BatchNormBackward::describe(Attributes& attributes) const {
  if (mask != ReluMask::none) attributes.add("relu", 1);
  if (mask == ReluMask::from_output) attributes.add("masks", 1);
  epilogue.describe(attributes);
}

std::vector<TensorType> BatchNormBackward::infer(std::span<const TensorType> inputs) const {
  std::vector types{inputs[1].with(Layout::row_major), inputs[2], inputs[2]};
  if (mask == ReluMask::from_output) types.push_back(inputs[1].with(Layout::row_major));
  return types;
}

Slots BatchNormBackward::in_place(std::size_t output) const {
  if (output == 0) return mask == ReluMask::from_output ? slots(5) : slots(0, 5);
  return output == 3 ? slots(0) : 0;
}

std::vector<TensorType> ChannelAffine::infer(std::span<const TensorType> inputs) const {
  return {inputs[0].with(Layout::row_major)};
}

Saved ChannelAffine::saves(Slots wanted) const {
  return {.inputs = (contains(wanted, 0) ? slots(1) : 0) | (contains(wanted, 1) ? slots(0) : 0)};
}

std::vector<Array> ChannelAffine::gradient(const Backward& backward) const {
  const Array& g = backward.gradient();
  const ReduceOptions totals = over_all_but_channels(g.shape(), false);
  std::vector<Array> gradients(3);
  const Array wide = astype(g, DType::float32);
  if (backward.wants(2)) gradients[2] = sum(wide, totals);
  if (backward.wants(1)) gradients[1] = sum(wide * backward.inputs[0], totals);
  if (backward.wants(0)) gradients[0] = g * per_channel(backward.inputs[1], g.shape());
  return gradients;
}

}  // namespace detail

Array batch_norm(const Array& x, const BatchNormState& state, const BatchNormOptions& options, Where where) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  // As in the other norms, float64 parameters promote the input.
  if (x.defined() && fits_float(x.dtype()) && state.gamma.defined() && state.gamma.dtype() == DType::float64)
    return batch_norm(astype(x, DType::float64, where), state, options, where);
  return checked_call("batch_norm", where, [&] {
    check_call(x, state, options);
    const auto& [gamma, beta, running_mean, running_variance] = state;
    // A batch with no values has no statistics, and leaves the running ones as they are.
    if (options.training && x.size() == 0) {
      BatchNormOptions fixed = options;
      fixed.training = false;
      return batch_norm(x, state, fixed, where);
    }
    if (options.training && x.dtype() != DType::float64) {
      return apply_into(BatchNormTrain(options.momentum, options.epsilon),
                        {x, gamma, beta, running_mean, running_variance},
                        {{}, {}, running_mean, running_variance}, where)[0];
    }
    const Attribution attribution(where);
    const RecordingScope scope(recorder_for(std::array{x, gamma, beta, running_mean, running_variance}));
    if (options.training) return plain_batch_norm(x, state, options);
    return composite("batch_norm", {x, gamma, beta, running_mean, running_variance},
                     {{"epsilon", options.epsilon}, {"momentum", options.momentum}}, [&] {
                       if (x.dtype() == DType::float64) return plain_batch_norm(x, state, options);
                       const Array scale = state.gamma / sqrt(state.running_variance + options.epsilon);
                       return apply(ChannelAffine(), {x, scale, state.beta - (state.running_mean * scale)});
                     });
  });
}

}  // namespace sluice
