// Creates weights for a symbol that has none. Shapes are inferred by running operators on symbolic arrays.
#include <fmt/ranges.h>
#include <sluice/autograd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "graph/ir/trace.h"
#include "io/mxnet/weights.h"
#include "ops/core/checks.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

class ShapeInference {
 public:
  ShapeInference(const Network& network, const std::vector<Shape>& input_shapes)
      : nodes_(network.nodes), values_(nodes_.size()) {
    std::vector<std::size_t> inputs;
    for (std::size_t place = 0; place < nodes_.size(); ++place) {
      const NetworkNode& node = nodes_[place];
      if (node.is_variable() && !node.is_weight() && !node.is_label) inputs.push_back(place);
    }
    inputs = network.in_input_order(std::move(inputs));
    std::vector<std::string> names;
    for (const std::size_t place : inputs) names.push_back(nodes_[place].name);
    require(inputs.size() == input_shapes.size(), "it has the inputs {}, but got {} shapes", names,
            input_shapes.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) settle(inputs[i], input_shapes[i]);

    for (std::size_t place = 0; place < nodes_.size(); ++place) {
      try {
        visit(place);
      } catch (const Error& error) {
        nodes_[place].blame(error);
      }
    }
  }

  [[nodiscard]] std::optional<Shape> shape_of(std::size_t place) const {
    return is_known(place) ? std::optional(values_[place][0].shape()) : std::nullopt;
  }

 private:
  [[nodiscard]] bool is_known(std::size_t place) const { return !values_[place].empty(); }

  void settle(std::size_t variable, const Shape& shape) {
    require_modest(shape);
    values_[variable] = {zeros(shape)};
  }

  void visit(std::size_t place) {
    const NetworkNode& node = nodes_[place];
    if (node.is_variable()) {
      const std::optional<Shape>& declared = node.declared_shape;
      if (node.is_weight() && declared.has_value() && std::ranges::min(*declared) >= 0)
        settle(place, *declared);
      return;
    }
    if (node.made.weight_shapes && is_known(node.inputs[0].node)) {
      const std::vector<Shape> shapes =
          node.made.weight_shapes(values_[node.inputs[0].node][node.inputs[0].output].shape());
      auto shape = shapes.begin();
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.made.inputs[i].is_weight()) demand(node.inputs[i].node, *shape++);
      }
    }
    evaluate(place);
  }

  /// Runs an operator, unless it needs a weight whose shape only a later operator determines.
  void evaluate(std::size_t place) {
    const NetworkNode& node = nodes_[place];
    LayerCall call{.inputs = {}, .device = default_device()};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const Entry& input = node.inputs[i];
      const bool is_label = node.made.inputs[i].role == Slot::Role::label;
      if (!is_label && !is_known(input.node)) return;
      call.inputs.push_back(is_label ? Array() : values_[input.node][input.output]);
    }
    values_[place] = node.made.run(call);
  }

  /// Gives a node's result this shape, by fixing the shapes of the variables that it is cast, reshaped or
  /// concatenated from.
  void demand(std::size_t place, const Shape& shape) {
    if (is_known(place)) return;
    require_modest(shape);
    std::set<std::size_t> carriers;
    std::vector<std::size_t> open;
    int64_t left = shape.size();
    for (std::vector pending{Entry{.node = place}}; !pending.empty();) {
      const Entry entry = pending.back();
      pending.pop_back();
      const NetworkNode& node = nodes_[entry.node];
      if (is_known(entry.node)) {
        left -= values_[entry.node][entry.output].size();
      } else if (node.is_variable() && node.is_weight()) {
        open.push_back(entry.node);
      } else if (!node.made.carries_weights || !carriers.insert(entry.node).second) {
        return;
      } else {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      }
    }
    if (open.size() == 1 && (open[0] == place || !nodes_[open[0]].declared_shape.has_value())) {
      settle(open[0], left == shape.size() ? shape : Shape{left});
    } else if (!share_out(open, left)) {
      return;
    }
    for (const std::size_t carrier : carriers) evaluate(carrier);
  }

  /// Infers the input width, which Gluon's RNN leaves unknown in the weights of each direction.
  bool share_out(const std::vector<std::size_t>& variables, int64_t elements) {
    int64_t rows = 0;
    for (const std::size_t variable : variables) {
      Shape known = nodes_[variable].declared_shape.value_or(Shape());
      if (std::ranges::count(known, -1) != 1) return false;
      known[open_axis(known)] = 1;
      require_modest(known);
      rows += known.size();
    }
    if (rows == 0 || elements % rows != 0) return false;
    for (const std::size_t variable : variables) {
      Shape shape = *nodes_[variable].declared_shape;
      shape[open_axis(shape)] = elements / rows;
      settle(variable, shape);
    }
    return true;
  }

  static int open_axis(const Shape& shape) {
    return static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  }

  const std::vector<NetworkNode>& nodes_;
  RecordingScope symbolic_{std::make_shared<Trace>()};
  NoGrad constant_;
  /// Holds each node's results, once their shapes are known.
  std::vector<std::vector<Array>> values_;
};

/// Returns the constant that "__init__" asks for, if any, as in "zeros" or ["Constant", {"value": 0.25}].
std::optional<double> constant_asked_for(const NetworkNode& node) {
  constexpr std::size_t kMostRead = 256;
  const std::string text = lower_case(
      std::string(NodeAttributes(node.attributes).text("__init__").value_or("").substr(0, kMostRead)));
  const auto pair = nlohmann::json::parse(text, nullptr, false);
  const bool is_pair = pair.is_array() && pair.size() == 2 && pair[0].is_string();
  const std::string name = is_pair ? pair[0].get<std::string>() : text;
  if (name == "zero" || name == "zeros") return 0;
  if (name == "one" || name == "ones") return 1;
  if (is_pair && name == "constant" && pair[1].contains("value") && pair[1]["value"].is_number())
    return pair[1]["value"].get<double>();
  return {};
}

nn::Initializer initializer_of(const NetworkNode& node, const Shape& shape) {
  if (const std::optional<double> value = constant_asked_for(node)) return nn::init::constant(*value);
  if (node.weight.has_value() && node.weight->initial) return node.weight->initial;
  return shape.rank() > 1 ? nn::init::kaiming() : nn::init::uniform();
}

std::vector<std::optional<Shape>> weight_shapes(const Network& network,
                                                const std::vector<Shape>& input_shapes) {
  const ShapeInference inference(network, input_shapes);
  std::vector<std::optional<Shape>> shapes(network.nodes.size());
  int64_t elements = 0;
  for (std::size_t place = 0; place < shapes.size(); ++place) {
    const NetworkNode& node = network.nodes[place];
    if (!node.is_variable() || !node.is_weight()) continue;
    shapes[place] = inference.shape_of(place);
    require(shapes[place].has_value(), "the shape of {:?} does not follow from those of the inputs",
            node.name);
    elements += shapes[place]->size();
    require(elements <= kMostElements, "with {:?}, the weights are over the limit of {} elements", node.name,
            kMostElements);
  }
  return shapes;
}

}  // namespace

Weights random_weights(const Network& network, const std::vector<Shape>& input_shapes) {
  const std::vector<std::optional<Shape>> shapes = weight_shapes(network, input_shapes);
  Weights weights(shapes.size());
  for (std::size_t place = 0; place < shapes.size(); ++place) {
    if (shapes[place].has_value())
      weights[place] = initializer_of(network.nodes[place], *shapes[place])(*shapes[place]);
  }
  return weights;
}

}  // namespace sluice::detail::mxnet
