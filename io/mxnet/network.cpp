#include "io/mxnet/network.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "graph/nn/module.h"

namespace sluice::detail::mxnet {
namespace {

/// Returns the first output of each named node. A name may end in "_output", as it does in MXNet.
std::vector<Entry> entries_called(const Symbol& symbol, const std::vector<std::string>& names) {
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(symbol.nodes, [&](const SymbolNode& node) {
      return !node.is_variable() && (node.name == name || node.name + "_output" == name);
    });
    if (found == symbol.nodes.end()) {
      std::vector<std::string> known;
      for (const SymbolNode& node : symbol.nodes) {
        if (!node.is_variable()) known.push_back(node.name);
      }
      throw_unknown_name("layer", name, std::move(known));
    }
    entries.push_back({.node = static_cast<std::size_t>(found - symbol.nodes.begin())});
  }
  return entries;
}

void require_known_operators(const std::vector<NetworkNode>& nodes) {
  std::map<std::string, std::vector<std::string>> unknown;
  for (const NetworkNode& node : nodes) {
    if (!node.is_variable() && find_operator(node.op) == nullptr) unknown[node.op].push_back(node.name);
  }
  std::vector<std::string> parts;
  for (const auto& [op, names] : unknown)
    parts.push_back(
        fmt::format("{:?} at {} {:?}", op, names.size() == 1 ? "node" : "nodes", fmt::join(names, ", ")));
  if (!parts.empty())
    throw Error(fmt::format("it has operators that Sluice lacks: {}", fmt::join(parts, "; ")));
}

void require_output(const std::vector<NetworkNode>& nodes, const Entry& entry) {
  const NetworkNode& maker = nodes[entry.node];
  require(entry.output < maker.made.outputs, "output {} of {:?} is read, but that has {}", entry.output,
          maker.name, maker.made.outputs);
}

std::optional<Shape> declared_shape_of(const SymbolNode& node, bool numpy_shapes) {
  Shape shape = NodeAttributes(node.attributes).shape("__shape__");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < (numpy_shapes ? 0 : 1)) shape[axis] = -1;
  }
  return shape.rank() > 0 ? std::optional(shape) : std::nullopt;
}

/// Wraps an operator to check its weights' shapes, and to give scalars the shape (1) as MXNet 1 does.
void add_common_rules(NetworkNode& node, const std::vector<NetworkNode>& nodes, bool numpy_shapes) {
  Operator& made = node.made;
  std::vector<std::pair<std::size_t, std::string>> weights;
  for (std::size_t i = 0; i < made.inputs.size() && !made.broadcasts_weights; ++i) {
    if (made.inputs[i].is_weight()) weights.emplace_back(i, nodes[node.inputs[i].node].name);
  }
  made.run = [run = std::move(made.run), shapes_for = made.weight_shapes, weights,
              numpy_shapes](const LayerCall& call) {
    const std::vector<Shape> shapes =
        weights.empty() ? std::vector<Shape>() : shapes_for(call.inputs[0].shape());
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const Shape& given = call.inputs[weights[i].first].shape();
      const Shape& input = call.inputs[0].shape();
      const bool may_be_channels_last = input.rank() == 4 && given.rank() == 4 && input[3] == given[1];
      require(given == shapes[i],
              "the input {} does not fit: for it, {:?} must have the shape {}, but it has {}{}", input,
              weights[i].second, shapes[i], given,
              may_be_channels_last ? "; the input's channels must come before its height and width" : "");
    }
    std::vector<Array> results = run(call);
    for (Array& result : results) {
      if (!numpy_shapes && result.rank() == 0) result = reshape(result, {1});
    }
    return results;
  };
}

/// Moves multipliers such as "weight_lr_mult" from the operator, where old files put them, to the weight.
void move_multipliers(const NetworkNode& node, std::vector<NetworkNode>& nodes) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.made.inputs[i].is_weight()) continue;
    for (const std::string_view kind : {"lr_mult", "wd_mult"}) {
      const auto found = node.attributes.find(fmt::format("{}_{}", node.made.inputs[i].name, kind));
      if (found != node.attributes.end())
        nodes[node.inputs[i].node].attributes[fmt::format("__{}__", kind)] = found->second;
    }
  }
}

/// Builds the node's operator, and returns whether its result may have sizes that were left open.
bool make_operator(NetworkNode& node, std::vector<NetworkNode>& nodes, const std::vector<bool>& is_open,
                   bool numpy_shapes) {
  for (const Entry& input : node.inputs) require_output(nodes, input);
  const bool reads_open =
      std::ranges::any_of(node.inputs, [&](const Entry& input) { return is_open[input.node]; });
  node.made = (*find_operator(node.op))(
      {NodeAttributes(node.attributes), node.inputs.size(), numpy_shapes, reads_open});
  if (node.inputs.size() != node.made.inputs.size()) {
    throw Error(fmt::format("it has {} inputs, but with its attributes it takes {}", node.inputs.size(),
                            node.made.inputs.size()));
  }
  add_common_rules(node, nodes, numpy_shapes);
  move_multipliers(node, nodes);
  return reads_open || node.made.leaves_sizes_open;
}

/// Walks from consumers to producers, to learn whether each node's result is used as a weight or a label.
void mark_uses(std::vector<NetworkNode>& nodes, const std::vector<Entry>& heads) {
  for (NetworkNode& node : nodes) node.is_label = true;
  for (const Entry& head : heads) nodes[head.node].is_label = false;
  for (const NetworkNode& node : std::views::reverse(nodes)) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      NetworkNode& input = nodes[node.inputs[i].node];
      const Slot& slot = node.made.inputs[i];
      if (!node.is_label && slot.role != Slot::Role::label) input.is_label = false;
      // A gamma that one operator fixes may still be learned by another.
      if (input.weight.has_value() && input.weight->role != Slot::Role::fixed) continue;
      if (slot.is_weight()) input.weight = slot;
      if (node.made.carries_weights && node.weight.has_value()) input.weight = node.weight;
    }
  }
}

}  // namespace

bool is_input_name(std::string_view name) {
  return name.starts_with("data") && name.find_first_not_of("0123456789", 4) == std::string_view::npos;
}

bool NetworkNode::is_weight() const {
  // Gluon sets these attributes on all its parameters, whichever operator reads them.
  const bool is_declared = attributes.contains("__lr_mult__") || attributes.contains("__init__");
  return !is_input_name(name) && !is_label &&
         (weight.has_value() || (is_declared && declared_shape.has_value()));
}

std::vector<std::string> NetworkNode::output_names() const {
  if (made.outputs == 1) return {name + "_output"};
  std::vector<std::string> names;
  for (std::size_t i = 0; i < made.outputs; ++i) names.push_back(fmt::format("{}_output{}", name, i));
  return names;
}

void NetworkNode::blame(const Error& error) const {
  throw Error(fmt::format("node {:?} ({}): {}", name, is_variable() ? "a variable" : op, error.what()));
}

Network::Network(Symbol symbol, const std::vector<std::string>& outputs)
    : metadata(std::move(symbol.metadata)) {
  constexpr std::size_t kMostValues = std::size_t{1} << 22;
  if (!outputs.empty()) symbol.heads = entries_called(symbol, outputs);
  keep_needed_nodes(symbol);
  heads = symbol.heads;
  for (SymbolNode& node : symbol.nodes) nodes.push_back({std::move(node)});
  require_known_operators(nodes);
  std::vector<bool> is_open;
  std::size_t values = 0;
  for (NetworkNode& node : nodes) {
    try {
      if (node.is_variable()) node.declared_shape = declared_shape_of(node, symbol.numpy_shapes);
      is_open.push_back(!node.is_variable() && make_operator(node, nodes, is_open, symbol.numpy_shapes));
      values += node.made.outputs;
      require(values <= kMostValues, "with it, the graph is over the limit of {} values", kMostValues);
    } catch (const Error& error) {
      node.blame(error);
    }
  }
  for (const Entry& head : heads) require_output(nodes, head);
  mark_uses(nodes, heads);
}

std::vector<std::size_t> Network::in_input_order(std::vector<std::size_t> variables) const {
  // Gluon's data0, data1... come first, in numeric order, whatever their order in the graph.
  std::ranges::stable_sort(variables, {}, [&](std::size_t place) {
    const NetworkNode& node = nodes[place];
    const std::string_view numbered = is_input_name(node.name) ? node.name : std::string_view();
    return std::tuple(node.is_label, numbered.empty(), numbered.size(), numbered);
  });
  return variables;
}

}  // namespace sluice::detail::mxnet
