#include <sluice/io/mxnet.h>
#include <sluice/nn/freeze.h>

#include <algorithm>

#include "io/file.h"
#include "io/model/builder.h"
#include "io/model/formats.h"
#include "io/mxnet/files.h"
#include "io/mxnet/weights.h"

namespace sluice::detail::mxnet {
namespace {

/// Runs `work`, and prefixes any error that it throws with the file's name.
template <typename Work>
auto in_file(const std::filesystem::path& path, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw_file_error(path, error.what());
  }
}

io::ModelInput input_of(const NetworkNode& node, DType usual) {
  const NodeAttributes attributes(node.attributes);
  std::optional<Shape> shape = node.declared_shape;
  if (shape.has_value() && std::ranges::min(*shape) >= 0) {
    const std::size_t batch = attributes.text("__layout__").value_or("N").find('N');
    (*shape)[std::cmp_less(batch, shape->rank()) ? static_cast<int>(batch) : 0] = -1;
  }
  return {.name = node.name,
          .dtype = attributes.dtype("__dtype__").value_or(usual),
          .shape = shape,
          .required = !node.is_label,
          .enforces_shape = false};
}

ValueIndex add_weight(ModelBuilder& builder, const NetworkNode& node, const Array& stored) {
  const Slot::Role role = node.weight.has_value() ? node.weight->role : Slot::Role::weight;
  if (!is_floating(stored.dtype())) return builder.add_buffer(node.name, stored);
  // Optimisers and batch norm keep their values in float32, whatever the compute dtype.
  const Array value = astype(stored, promote_types(stored.dtype(), DType::float32));
  const NodeAttributes attributes(node.attributes);
  // Only the name of its initialiser marks a Gluon constant, such as a detector's anchors.
  if (role == Slot::Role::statistic || attributes.text("__init__").value_or("").starts_with("Constant_"))
    return builder.add_buffer(node.name, value);
  const nn::ParameterOptions options{
      .decay = role != Slot::Role::bias && attributes.number("__wd_mult__", 1) != 0,
      .trainable = role != Slot::Role::fixed};
  // A fixed gamma counts as 1 whatever is stored, and must do so in any model that is given these weights.
  const ValueIndex added =
      builder.add_parameter(node.name, options.trainable ? value : ones_like(value), options);
  if (options.trainable && attributes.number("__lr_mult__", 1) == 0) nn::freeze(builder.array_of(added));
  return added;
}

/// Returns the node's function. A node that only prepares a label is skipped when no label is given.
LayerFunction function_of(const NetworkNode& node) {
  if (!node.is_label) return node.made.run;
  return [run = node.made.run, outputs = node.made.outputs](const LayerCall& call) {
    return std::ranges::all_of(call.inputs, &Array::defined) ? run(call) : std::vector<Array>(outputs);
  };
}

io::Model build(const Network& network, Weights weights) {
  const bool is_float64 = std::ranges::any_of(
      weights, [](const Array& each) { return each.defined() && each.dtype() == DType::float64; });
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> others;
  for (std::size_t place = 0; place < network.nodes.size(); ++place)
    (network.nodes[place].is_variable() && !weights[place].defined() ? inputs : others).push_back(place);
  std::vector<std::size_t> order = network.in_input_order(inputs);
  order.insert(order.end(), others.begin(), others.end());

  ModelBuilder builder;
  std::vector<std::vector<ValueIndex>> values(network.nodes.size());
  const auto values_of = [&](const std::vector<Entry>& entries) {
    std::vector<ValueIndex> found;
    for (const Entry& entry : entries) found.push_back(values[entry.node][entry.output]);
    return found;
  };
  for (const std::size_t place : order) {
    const NetworkNode& node = network.nodes[place];
    try {
      if (!node.is_variable()) {
        values[place] = builder.add_layer({.name = node.name, .kind = node.op}, values_of(node.inputs),
                                          node.output_names(), function_of(node));
      } else if (weights[place].defined()) {
        values[place] = {add_weight(builder, node, std::exchange(weights[place], {}))};
      } else {
        values[place] = {builder.add_input(input_of(node, is_float64 ? DType::float64 : DType::float32))};
      }
    } catch (const Error& error) {
      node.blame(error);
    }
  }
  return builder.finish(values_of(network.heads), network.metadata);
}

Network read_network(const std::filesystem::path& path, const io::LoadMxnetOptions& options) {
  Symbol symbol = read_symbol(path);
  return in_file(path, [&] { return Network(std::move(symbol), options.outputs); });
}

}  // namespace

io::Model load_checkpoint(const std::filesystem::path& symbol, const std::filesystem::path& weights,
                          const io::LoadMxnetOptions& options) {
  const Network network = read_network(symbol, options);
  const std::filesystem::path path = weights.empty() ? last_weights_of(symbol) : weights;
  Weights stored;
  {
    const io::ArrayFile file = io::load_arrays(path);
    stored = in_file(path, [&] { return stored_weights(network, file); });
  }
  return in_file(symbol, [&] { return build(network, std::move(stored)); });
}

io::Model load_untrained(const std::filesystem::path& symbol, const std::vector<Shape>& input_shapes,
                         const io::LoadMxnetOptions& options) {
  const Network network = read_network(symbol, options);
  return in_file(symbol, [&] { return build(network, random_weights(network, input_shapes)); });
}

extern "C" const Exports* sluice_mxnet() {
  static constexpr Exports kExports{load_checkpoint, load_untrained, save_checkpoint};
  return &kExports;
}

}  // namespace sluice::detail::mxnet
