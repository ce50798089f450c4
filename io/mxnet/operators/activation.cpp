// Imports MXNet's activations, softmax and dropout.
#include <limits>

#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

Operator activation_called(std::string_view type) {
  if (type == "relu") return unary([](const Array& x) { return relu(x); });
  if (type == "sigmoid") return unary([](const Array& x) { return sigmoid(x); });
  if (type == "tanh") return unary([](const Array& x) { return tanh(x); });
  if (type == "softrelu") return unary([](const Array& x) { return softplus(x); });
  return unary([](const Array& x) { return x / (abs(x) + 1); });
}

Operator activation(const Node& node) {
  return activation_called(
      node.choice("act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign"}, false));
}

Operator parametric_relu() {
  return {.inputs = {{"data"}, {"gamma", Slot::Role::weight, nn::init::constant(0.25)}},
          .run =
              [](const LayerCall& call) {
                const Array& x = call.inputs[0];
                const Array& slopes = call.inputs[1];
                const bool is_per_channel = slopes.rank() == 1 && x.rank() > 1;
                return std::vector{is_per_channel ? prelu(x, slopes) : (minimum(x, 0) * slopes) + relu(x)};
              },
          .weight_shapes = [](const Shape& x) { return std::vector<Shape>{{x[x.rank() > 1 ? 1 : 0]}}; },
          .broadcasts_weights = true};
}

Operator randomized_relu(const Node& node) {
  const double low = node.number("lower_bound", 0.125);
  const double high = node.number("upper_bound", 0.334);
  return {.inputs = {{"data"}}, .run = [=](const LayerCall& call) {
            const Array& x = call.inputs[0];
            if (!call.training) return std::vector{leaky_relu(x, (low + high) / 2)};
            return std::vector{(minimum(x, 0) * uniform(low, high, x.shape(), {x.dtype(), x.device()})) +
                               relu(x)};
          }};
}

Operator leaky(const Node& node) {
  constexpr double kSeluAlpha = 1.6732632423543772;
  constexpr double kSeluScale = 1.0507009873554805;
  const std::string type = node.choice("act_type", {"leaky", "prelu", "elu", "selu", "gelu", "rrelu"});
  const double slope = node.number("slope", 0.25);
  if (type == "prelu") return parametric_relu();
  if (type == "rrelu") return randomized_relu(node);
  if (type == "elu") return unary([=](const Array& x) { return elu(x, slope); });
  if (type == "selu") return unary([](const Array& x) { return elu(x, kSeluAlpha) * kSeluScale; });
  if (type == "gelu") return unary([](const Array& x) { return gelu(x); });
  return unary([=](const Array& x) { return leaky_relu(x, slope); });
}

Operator hard(const Node& node) {
  const double alpha = node.number("alpha", 0.2);
  const double beta = node.number("beta", 0.5);
  return unary([=](const Array& x) { return clip((x * alpha) + beta, 0, 1); });
}

Operator drop(const Node& node) {
  const double probability = node.number("p", 0.5);
  node.expect(probability >= 0 && probability <= 1, "p", "from 0 to 1");
  const bool always = node.choice("mode", {"training", "always"}) == "always";
  const std::vector<int> shared = node.integers("axes");
  return {.inputs = {{"data"}}, .run = [=](const LayerCall& call) {
            const Array& x = call.inputs[0];
            if (probability == 0 || !(call.training || always)) return std::vector{x};
            if (shared.empty()) return std::vector{dropout(x, probability)};
            Shape mask = x.shape();
            for (const int axis : shared) mask[axis] = 1;
            return std::vector{x * dropout(ones(mask, {x.dtype(), x.device()}), probability)};
          }};
}

Operator soft(const Node& node, bool takes_log) {
  const int axis = node.integer("axis", -1);
  const double temperature = node.number("temperature", 1);
  const std::optional<DType> dtype = node.dtype("dtype");
  const auto normalized = [=](const Array& input) {
    const Array x = temperature == 1 ? input : input / temperature;
    const DType result = dtype.value_or(x.dtype());
    const Array wide = astype(x, promote_types(x.dtype(), result));
    return astype(takes_log ? log_softmax(wide, axis) : softmax(wide, axis), result);
  };
  if (!node.flag("use_length", false)) return unary(normalized);
  return binary([=](const Array& x, const Array& lengths) {
    const int place = checked_axis(x.shape(), axis);
    Shape rows = x.shape();
    rows[place] = 1;
    const Array counts = reshape(indices_of(lengths), rows);
    // A row of length 0 keeps its first element, as a fully masked softmax would give NaN.
    const Array positions = positions_along(x, place);
    const Array masked = where(positions < maximum(counts, 1), x, -std::numeric_limits<double>::infinity());
    return where(positions < counts, normalized(masked), 0);
  });
}

Operator softmax_activation(const Node& node) {
  if (node.choice("mode", {"instance", "channel"}) == "channel")
    return unary([](const Array& x) { return softmax(x, 1); });
  return unary([](const Array& x) { return softmax(x, -1); });
}

const Registration kActivations{
    {{"Activation"}, activation},
    {{"relu"}, [](const Node&) { return activation_called("relu"); }},
    {{"sigmoid"}, [](const Node&) { return activation_called("sigmoid"); }},
    {{"tanh"}, [](const Node&) { return activation_called("tanh"); }},
    {{"softsign"}, [](const Node&) { return activation_called("softsign"); }},
    {{"hard_sigmoid"}, hard},
    {{"LeakyReLU"}, leaky},
    {{"Dropout"}, drop},
    {{"softmax"}, [](const Node& node) { return soft(node, false); }},
    {{"log_softmax"}, [](const Node& node) { return soft(node, true); }},
    {{"SoftmaxActivation"}, softmax_activation},
};

}  // namespace
}  // namespace sluice::detail::mxnet
