#include <sluice/autograd.h>

#include "io/model/precision.h"
#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;
using Role = Slot::Role;

Operator normalization(int axis, Role gamma, bool has_statistics, LayerFunction run) {
  using nn::init::constant;
  std::vector<Slot> slots{{"data"}, {"gamma", gamma, constant(1)}, {"beta", Role::bias, constant(0)}};
  if (has_statistics) {
    slots.push_back({"moving_mean", Role::statistic, constant(0)});
    slots.push_back({"moving_var", Role::statistic, constant(1)});
  }
  const std::size_t weights = slots.size() - 1;
  return {.inputs = std::move(slots), .run = std::move(run), .weight_shapes = [=](const Shape& x) {
            return std::vector(weights, Shape{x[checked_axis(x, axis)]});
          }};
}

/// Swaps two axes. Calling it again swaps them back.
Array swapped(const Array& x, int axis, int other) {
  return checked_axis(x.shape(), axis) == checked_axis(x.shape(), other) ? x : swapaxes(x, axis, other);
}

ReduceOptions axes_from(int first, const Array& x, bool keepdims) {
  ReduceOptions options{.keepdims = keepdims};
  for (int axis = first; axis < x.rank(); ++axis) options.axes.push_back(axis);
  require(!options.axes.empty(), "the input {} has too few axes", x.shape());
  return options;
}

/// Returns the mean and the reciprocal standard deviation with which batch norm normalises x (N, C, ...).
std::vector<Array> statistics_used(const Array& x, const BatchNormState& state,
                                   const BatchNormOptions& options) {
  if (!options.training)
    return {copy(state.running_mean), 1 / sqrt(state.running_variance + options.epsilon)};
  ReduceOptions others = axes_from(1, x, false);
  others.axes[0] = 0;
  const Array values = detach(x);
  return {mean(values, others), 1 / sqrt(var(values, {others.axes, others.keepdims}) + options.epsilon)};
}

Operator batch_normalization(const Node& node) {
  const int axis = node.integer("axis", 1);
  const bool fixes_gamma = node.flag("fix_gamma", true);
  const bool uses_stored = node.flag("use_global_stats", false);
  const bool shows_statistics = node.flag("output_mean_var", false);
  const double momentum = node.number("momentum", 0.9);
  const double epsilon = node.number("eps", 1e-3);
  Operator made =
      normalization(axis, fixes_gamma ? Role::fixed : Role::weight, true, [=](const LayerCall& call) {
        const std::vector<Array>& in = call.inputs;
        const Array x = swapped(in[0], axis, 1);
        const BatchNormState state{fixes_gamma ? ones_like(in[1]) : in[1], in[2], in[3], in[4]};
        const BatchNormOptions options{call.training && !uses_stored, momentum, epsilon};
        std::vector<Array> outputs =
            shows_statistics ? statistics_used(x, state, options) : std::vector<Array>();
        outputs.insert(outputs.begin(), swapped(batch_norm(x, state, options), axis, 1));
        return outputs;
      });
  made.outputs = shows_statistics ? 3 : 1;
  return made;
}

Operator layer_normalization(const Node& node) {
  const int axis = node.integer("axis", -1);
  const double epsilon = node.number("eps", 1e-5);
  const bool shows_statistics = node.flag("output_mean_var", false);
  Operator made = normalization(axis, Role::weight, false, [=](const LayerCall& call) {
    const Array& x = call.inputs[0];
    std::vector outputs{
        swapped(layer_norm(swapped(x, axis, -1), call.inputs[1], call.inputs[2], epsilon), axis, -1)};
    if (!shows_statistics) return outputs;
    const ReduceOptions along{.axes = {axis}, .keepdims = true};
    outputs.push_back(mean(detach(x), along));
    outputs.push_back(sqrt(var(detach(x), {along.axes, along.keepdims}) + epsilon));
    return outputs;
  });
  made.outputs = shows_statistics ? 3 : 1;
  return made;
}

Operator instance_normalization(const Node& node) {
  const double epsilon = node.number("eps", 1e-3);
  return normalization(1, Role::weight, false, [=](const LayerCall& call) {
    const Array& x = call.inputs[0];
    return std::vector{group_norm(x, x.shape()[1], call.inputs[1], call.inputs[2], epsilon)};
  });
}

Operator local_response(const Node& node) {
  const int size = node.count("nsize");
  node.expect(size % 2 == 1, "nsize", "odd");
  const double alpha = node.number("alpha", 1e-4);
  const double beta = node.number("beta", 0.75);
  const double bias = node.number("knorm", 2);
  return unary([=](const Array& given) {
    const Array x = to_compute_dtype(given);
    const Shape& shape = x.shape();
    require(x.rank() >= 2, "needs an input (N, C, ...), but got {}", shape);
    // With the channels as the rows of an image, average pooling gives the mean over neighbouring channels.
    const Array squares = reshape(square(x), {shape[0], 1, shape[1], axes_of(shape, 2, x.rank()).size()});
    const Array means = avg_pool2d(squares, {.window = {size, 1}, .stride = 1, .padding = {size / 2, 0}});
    return astype(x * power((reshape(means, shape) * alpha) + bias, -beta), given.dtype());
  });
}

Operator l2_normalization(const Node& node) {
  const std::string mode = node.choice("mode", {"instance", "channel", "spatial"});
  const double epsilon = node.number("eps", 1e-10);
  return unary([=](const Array& given) {
    const Array x = to_compute_dtype(given);
    ReduceOptions over = axes_from(mode == "spatial" ? 2 : 1, x, true);
    if (mode == "channel") over.axes = {1};
    return astype(x / sqrt(sum(square(x), over) + epsilon), given.dtype());
  });
}

const Registration kNormalization{
    {{"BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm"}, batch_normalization},
    {{"LayerNorm"}, layer_normalization},
    {{"InstanceNorm"}, instance_normalization},
    {{"LRN"}, local_response},
    {{"L2Normalization"}, l2_normalization},
};

}  // namespace
}  // namespace sluice::detail::mxnet
