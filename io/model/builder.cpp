#include "io/model/builder.h"

#include <sluice/autograd.h>
#include <sluice/ops/movement.h>

#include <algorithm>

#include "ops/core/checks.h"

namespace sluice::detail {

using Role = ModelValue::Role;

ValueIndex ModelBuilder::add_weight(ModelValue value) {
  require(weight_names_.insert(value.name).second, "two weights are called {:?}", value.name);
  return graph_.add(std::move(value));
}

ValueIndex ModelBuilder::add_input(io::ModelInput input) {
  const ValueIndex value = graph_.add({.role = Role::input, .name = input.name});
  const auto place = input.required
                         ? std::ranges::partition_point(graph_.input_specs, &io::ModelInput::required)
                         : graph_.input_specs.end();
  graph_.inputs.insert(graph_.inputs.begin() + (place - graph_.input_specs.begin()), value);
  graph_.input_specs.insert(place, std::move(input));
  return value;
}

ValueIndex ModelBuilder::add_parameter(const std::string& name, const Array& value,
                                       const nn::ParameterOptions& options) {
  const Array made = parameter(value);
  return add_weight({.role = Role::parameter,
                     .name = name,
                     .array = options.trainable ? made : detach(made),
                     .options = options});
}

ValueIndex ModelBuilder::add_buffer(const std::string& name, const Array& value) {
  return add_weight({.role = Role::buffer, .name = name, .array = copy(detach(value))});
}

ValueIndex ModelBuilder::add_constant(const std::string& name, const Array& value) {
  return graph_.add({.role = Role::constant, .name = name, .array = value});
}

std::vector<ValueIndex> ModelBuilder::add_layer(const io::ModelLayer& layer, std::vector<ValueIndex> inputs,
                                                const std::vector<std::string>& output_names,
                                                LayerFunction function) {
  std::vector<ValueIndex> outputs;
  outputs.reserve(output_names.size());
  for (const std::string& name : output_names)
    outputs.push_back(graph_.add({.role = Role::result, .name = name}));
  graph_.nodes.push_back({.op = layer.kind,
                          .inputs = std::move(inputs),
                          .outputs = outputs,
                          .name = layer_names_.claim(layer.name.empty() ? layer.kind : layer.name),
                          .function = std::move(function)});
  return outputs;
}

void ModelBuilder::mark_static() {
  for (const ValueIndex output : graph_.nodes.back().outputs) graph_.values[output].is_static = true;
}

io::Model ModelBuilder::finish(const std::vector<ValueIndex>& outputs,
                               std::map<std::string, std::string> metadata) const {
  require(!outputs.empty(), "the model has no outputs");
  auto part = std::make_shared<ModelGraph>(graph_);
  part->outputs = outputs;
  part->eliminate_dead_nodes();
  if (part->nodes.size() < graph_.nodes.size()) part->unpruned = std::make_shared<ModelGraph>(graph_);
  part->metadata = std::move(metadata);
  return io::Model(std::move(part));
}

}  // namespace sluice::detail
