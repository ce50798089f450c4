#include <fmt/ranges.h>
#include <sluice/io/model.h>
#include <sluice/ops/movement.h>

#include <algorithm>

#include "graph/nn/module.h"
#include "io/model/graph.h"
#include "io/model/run.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::io {
namespace {

using detail::ModelGraph;
using detail::ModelNode;
using detail::ModelValue;
using detail::ModuleAccess;
using detail::require;
using detail::ValueIndex;

/// Represents a layer as a submodule. It holds weights and reports outputs, but the model runs the layer.
class Layer final : public nn::Module {};

/// Registers a weight with `owner`, unless some module already owns it.
void hand_over(const ModelGraph& graph, ValueIndex index, nn::Module& owner, std::vector<bool>& owned) {
  if (index == detail::kNoValue || owned[index]) return;
  owned[index] = true;
  const ModelValue& value = graph.values[index];
  if (value.role == ModelValue::Role::parameter)
    ModuleAccess::share(owner,
                        nn::Parameter{.name = value.name, .value = value.array, .options = value.options});
  if (value.role == ModelValue::Role::buffer)
    ModuleAccess::share(owner, nn::Buffer{.name = value.name, .value = value.array});
}

Array checked_argument(const ModelInput& input, const Array& given) {
  if (!given.defined()) {
    require(!input.required, "the input {:?} is missing", input.name);
    return given;
  }
  const auto fits = [](std::int64_t wanted, std::int64_t size) { return wanted < 0 || wanted == size; };
  require(!input.enforces_shape || !input.shape.has_value() ||
              std::ranges::equal(*input.shape, given.shape(), fits),
          "the input {:?} must have the shape {}, where -1 is any size, but has {}", input.name,
          input.shape.value_or(Shape()), given.shape());
  require(is_floating(input.dtype) || !is_floating(given.dtype()), "the input {:?} must be {}, but is {}",
          input.name, to_string(input.dtype), to_string(given.dtype()));
  return astype(given, input.dtype);
}

/// Returns all the values that are known before the first layer runs.
std::vector<Array> starting_values(const ModelGraph& graph, const std::vector<Array>& arguments) {
  if (arguments.size() > graph.input_specs.size()) {
    std::vector<std::string> names;
    for (const ModelInput& input : graph.input_specs) names.push_back(input.name);
    throw Error(fmt::format("it has the inputs {}, but was given {} arrays", names, arguments.size()));
  }
  std::vector<Array> values;
  values.reserve(graph.values.size());
  for (const ModelValue& value : graph.values) values.push_back(value.array);
  for (std::size_t i = 0; i < graph.input_specs.size(); ++i) {
    values[graph.inputs[i]] =
        checked_argument(graph.input_specs[i], i < arguments.size() ? arguments[i] : Array());
  }
  return values;
}

std::vector<ValueIndex> values_called(const ModelGraph& graph, const std::string& name) {
  std::vector<std::string> known;
  for (const ModelNode& layer : graph.nodes) {
    if (layer.name == name) return layer.outputs;
    known.push_back(layer.name);
  }
  for (const ModelNode& layer : graph.nodes) {
    for (const ValueIndex value : layer.outputs) {
      if (graph.values[value].name == name) return {value};
    }
  }
  detail::throw_unknown_name("layer", name, std::move(known));
}

}  // namespace

Model::Model(std::shared_ptr<const ModelGraph> graph) : graph_(std::move(graph)) {
  std::vector<bool> owned(graph_->values.size());
  for (const ModelNode& layer : graph_->nodes) {
    nn::Module& added = ModuleAccess::add_flat(*this, layer.name, std::make_unique<Layer>());
    for (const ValueIndex value : layer.inputs) hand_over(*graph_, value, added, owned);
    children_.push_back(&added);
  }
  for (const ValueIndex value : graph_->outputs) {
    hand_over(*graph_, value, *this, owned);
    output_names_.push_back(graph_->values[value].name);
  }
  eval();
}

const std::vector<ModelInput>& Model::inputs() const { return graph_->input_specs; }
const std::vector<std::string>& Model::outputs() const { return output_names_; }
const std::map<std::string, std::string>& Model::metadata() const { return graph_->metadata; }

std::vector<ModelLayer> Model::layers() const {
  std::vector<ModelLayer> all;
  all.reserve(graph_->nodes.size());
  for (const ModelNode& layer : graph_->nodes) all.push_back({layer.name, layer.op});
  return all;
}

std::vector<Array> Model::operator()(const std::vector<Array>& arguments, Where where) const {
  // `Call` finds the trace through a single array, so pass it a symbolic argument if there is one.
  const auto symbolic =
      std::ranges::find_if(arguments, [](const Array& each) { return each.defined() && each.is_symbolic(); });
  const Array first = arguments.empty() ? Array() : arguments.front();
  const Call call(*this, symbolic != arguments.end() ? *symbolic : first, where);
  std::vector<Array> results = run(arguments);
  results.front() = call.output(results.front());
  return results;
}

std::vector<Array> Model::operator()(std::initializer_list<Array> arguments, Where where) const {
  return (*this)(std::vector<Array>(arguments), where);
}

Array Model::operator()(const Array& x, Where where) const { return (*this)({x}, where).front(); }

Array Model::forward(const Array& x) { return run({x}).front(); }

std::vector<Array> Model::run(const std::vector<Array>& arguments) const {
  const Where where = caller();
  const detail::Attribution attribution(where);
  detail::offer_weights(*this, *graph_);
  std::vector<Array> values =
      detail::checked_call("Model", where, [&] { return starting_values(*graph_, arguments); });
  const bool has_input = !arguments.empty() && arguments.front().defined();
  detail::run_layers(
      {*this, graph_, children_, has_input ? arguments.front().device() : default_device(), where}, values);
  std::vector<Array> results;
  results.reserve(graph_->outputs.size());
  for (const ValueIndex value : graph_->outputs) results.push_back(values[value]);
  return results;
}

Model Model::up_to(const std::vector<std::string>& names, Where where) const {
  return detail::checked_call("up_to", where, [&] {
    require(!names.empty(), "needs the name of at least one layer");
    std::vector<ValueIndex> wanted;
    auto graph = std::make_shared<ModelGraph>(graph_->unpruned != nullptr ? *graph_->unpruned : *graph_);
    graph->metadata = graph_->metadata;
    for (const std::string& name : names)
      std::ranges::copy(values_called(*graph, name), std::back_inserter(wanted));
    graph->outputs = std::move(wanted);
    const std::vector<bool> needed = graph->eliminate_dead_nodes();
    for (std::size_t i = graph->inputs.size(); i-- > 0;) {
      if (needed[graph->inputs[i]]) continue;
      graph->inputs.erase(graph->inputs.begin() + static_cast<std::ptrdiff_t>(i));
      graph->input_specs.erase(graph->input_specs.begin() + static_cast<std::ptrdiff_t>(i));
    }
    Model part(std::move(graph));
    ModuleAccess::place_like(part, *this);
    part.train(training());
    return part;
  });
}

}  // namespace sluice::io
