// Imports MXNet's loss layers. They return predictions. In the backward pass they replace the incoming
// gradient with the gradient of a loss that they never compute.
#include <sluice/autograd.h>

#include <cmath>

#include "graph/optim/loss_scale.h"
#include "io/mxnet/operator.h"
#include "ops/core/apply.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// (prediction, x, label) -> a view of the prediction. A custom rule computes the gradient for x.
struct CustomGradient final : Op {
  using Rule = std::function<Array(const Array& prediction, const Array& label, const Array& incoming)>;

  explicit CustomGradient(Rule given) : rule(std::move(given)) {}
  [[nodiscard]] std::string_view name() const override { return "loss_layer"; }
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(1), .view = true}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[0].with(inputs[0].shape)};
  }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(0, 2)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override {
    const Array& incoming = backward.gradient();
    Array scale = ActiveLossScale::current();
    if (!scale.defined()) return {{}, rule(backward.inputs[0], backward.inputs[2], incoming), {}};
    scale = to_device(scale, incoming.device());
    return {{}, rule(backward.inputs[0], backward.inputs[2], incoming / scale) * scale, {}};
  }

  Rule rule;
};

/// Builds a loss layer. Without a label it only calls `predict`, and has that function's own gradient.
Operator loss_layer(std::function<Array(const Array&)> predict,
                    std::function<void(const Shape&, const Shape&)> check, CustomGradient::Rule rule) {
  return {.inputs = {{"data"}, {"label", Slot::Role::label}},
          .run = [predict = std::move(predict), check = std::move(check),
                  rule = std::move(rule)](const LayerCall& call) {
            const Array& x = call.inputs[0];
            const Array& label = call.inputs[1];
            if (!label.defined()) return std::vector{predict(x)};
            check(x.shape(), label.shape());
            return std::vector{apply(CustomGradient(rule), {predict(detach(x)), x, label})};
          }};
}

Array count_of(const Array& flags, DType dtype) {
  return maximum(sum(astype(flags, promote_types(dtype, DType::float32))), 1);
}

class SoftmaxOutput {
 public:
  explicit SoftmaxOutput(const Node& node)
      : scale_(node.number("grad_scale", 1)),
        ignored_(node.number("ignore_label", -1)),
        smoothing_(node.number("smooth_alpha", 0)),
        ignores_(node.flag("use_ignore", false)),
        is_spatial_(node.flag("multi_output", false)),
        keeps_shape_(node.flag("preserve_shape", false)),
        multiplies_(node.flag("out_grad", false)),
        normalization_(node.choice("normalization", {"null", "batch", "valid"})) {}

  [[nodiscard]] Array predict(const Array& x) const {
    if (is_spatial_ || keeps_shape_ || x.rank() == 2) return softmax(x, is_spatial_ ? 1 : -1);
    return reshape(softmax(flatten(x)), x.shape());
  }

  void check(const Shape& x, const Shape& label) const {
    const Shape rows = as_rows(x);
    require(label == x || label.size() == rows[0] * rows[2],
            "the input {} needs {} labels, or probabilities of its own shape, but got {}", x,
            rows[0] * rows[2], label);
  }

  [[nodiscard]] Array gradient(const Array& probabilities, const Array& label, const Array& incoming) const {
    const Array own = label.shape() == probabilities.shape() ? (probabilities - label) * scale_
                                                             : for_classes(probabilities, label);
    return multiplies_ ? own * incoming : own;
  }

 private:
  /// Returns the input's shape viewed as (rows, classes, positions).
  [[nodiscard]] Shape as_rows(const Shape& x) const {
    require(x.rank() > 0, "its input is a scalar");
    if (is_spatial_) return {x[0], x[1], axes_of(x, 2, x.rank()).size()};
    if (keeps_shape_) return {axes_of(x, 0, x.rank() - 1).size(), x[-1], 1};
    return {x[0], axes_of(x, 1, x.rank()).size(), 1};
  }

  [[nodiscard]] Array for_classes(const Array& probabilities, const Array& label) const {
    const Shape rows = as_rows(probabilities.shape());
    const Array p = reshape(probabilities, rows);
    const Array classes = reshape(indices_of(label), {rows[0], 1, rows[2]});
    Array target = astype(positions_along(p, 1) == classes, p.dtype());
    if (smoothing_ != 0 && !is_spatial_) {
      const double other = smoothing_ / static_cast<double>(rows[1] - 1);
      target = (target * (1 - smoothing_ - other)) + other;
    }
    const Array counts = classes != std::trunc(ignored_);
    Array gradient = ignores_ ? where(counts, p - target, 0) : p - target;
    if (normalization_ == "valid") {
      gradient = gradient * (scale_ / count_of(counts, p.dtype()));
    } else {
      gradient =
          gradient * (scale_ / static_cast<double>(rows[2] * (normalization_ == "batch" ? rows[0] : 1)));
    }
    return reshape(gradient, probabilities.shape());
  }

  double scale_;
  double ignored_;
  double smoothing_;
  bool ignores_;
  bool is_spatial_;
  bool keeps_shape_;
  bool multiplies_;
  std::string normalization_;
};

Operator softmax_output(const Node& node) {
  const SoftmaxOutput layer(node);
  return loss_layer(std::bind_front(&SoftmaxOutput::predict, layer),
                    std::bind_front(&SoftmaxOutput::check, layer),
                    std::bind_front(&SoftmaxOutput::gradient, layer));
}

enum class Regression : std::uint8_t { linear, logistic, absolute };

Operator regression(const Node& node, Regression kind) {
  const double scale = node.number("grad_scale", 1);
  return loss_layer([=](const Array& x) { return kind == Regression::logistic ? sigmoid(x) : x; },
                    [](const Shape& x, const Shape& label) {
                      require(x.rank() > 0 && label.size() == x.size(),
                              "the input {} needs as many labels, but got {}", x, label);
                    },
                    [=](const Array& prediction, const Array& label, const Array& /*incoming*/) {
                      const Shape& shape = prediction.shape();
                      const Array error = prediction - reshape(label, shape);
                      return (kind == Regression::absolute ? sign(error) : error) *
                             (scale / static_cast<double>(axes_of(shape, 1, shape.rank()).size()));
                    });
}

Operator make_loss(const Node& node) {
  const double scale = node.number("grad_scale", 1);
  const double threshold = node.number("valid_thresh", 0);
  const std::string normalization = node.choice("normalization", {"null", "batch", "valid"});
  const CustomGradient op([=](const Array& loss, const Array& /*label*/, const Array& /*incoming*/) {
    if (normalization == "valid") return full_like(loss, scale) / count_of(loss > threshold, loss.dtype());
    return full_like(loss, normalization == "batch" ? scale / static_cast<double>(loss.shape()[0]) : scale);
  });
  return unary([op](const Array& x) { return apply(op, {detach(x), x, detach(x)}); });
}

const Registration kLosses{
    {{"SoftmaxOutput", "Softmax"}, softmax_output},
    {{"LinearRegressionOutput"}, [](const Node& node) { return regression(node, Regression::linear); }},
    {{"LogisticRegressionOutput"}, [](const Node& node) { return regression(node, Regression::logistic); }},
    {{"MAERegressionOutput"}, [](const Node& node) { return regression(node, Regression::absolute); }},
    {{"MakeLoss", "make_loss"}, make_loss},
    {{"BlockGrad", "stop_gradient"},
     [](const Node&) { return unary([](const Array& x) { return detach(x); }); }},
};

}  // namespace
}  // namespace sluice::detail::mxnet
