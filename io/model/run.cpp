#include "io/model/run.h"

#include <algorithm>
#include <set>

#include "graph/nn/module.h"
#include "graph/runtime/predictor_hooks.h"
#include "io/arrays/raw.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::detail {
namespace {

using Arrays = std::vector<Array>;

void admit(PredictorHooks& predictor, const ModelCall& call) {
  std::string state;
  for (const ModelValue& value : call.graph->values) {
    if (!value.array.defined() || value.role == ModelValue::Role::constant) continue;
    const Storage* storage = data_of(value.array).storage.get();
    fmt::format_to(std::back_inserter(state), "{} {} ", fmt::ptr(storage), storage->versions.current.load());
  }
  predictor.admit(call.model, call.graph, std::move(state), call.where);
}

void run_layer(const ModelCall& call, std::size_t index, Arrays& values) {
  const ModelNode& layer = call.graph->nodes[index];
  LayerCall given{.inputs = {}, .training = call.layers[index]->training(), .device = call.device};
  given.inputs.reserve(layer.inputs.size());
  for (const ValueIndex value : layer.inputs)
    given.inputs.push_back(value == kNoValue ? Array() : values[value]);
  try {
    Arrays results = layer.function(given);
    require(results.size() >= layer.outputs.size(), "it has {} outputs, but {} are read", results.size(),
            layer.outputs.size());
    for (std::size_t i = 0; i < layer.outputs.size(); ++i) values[layer.outputs[i]] = std::move(results[i]);
  } catch (const Error& error) {
    if (layer.reads_values && PredictorHooks::active() != nullptr) admit(*PredictorHooks::active(), call);
    const std::string message = fmt::format("layer {:?} ({}): {}", layer.name, layer.op, error.what());
    // An operator's error already includes the caller's source line.
    throw message.ends_with(Error("", call.where).what()) ? Error(message) : Error(message, call.where);
  }
  ModuleObserver::tell(*call.layers[index], values[layer.outputs.front()], call.where);
  for (const ValueIndex value : layer.last_uses) values[value] = {};
}

/// Runs the layers from `first` to before `end` through a plan. The static values that they read are part of
/// its key, and the static values that they leave behind are constants among its results.
void run_stage(PredictorHooks& predictor, const ModelCall& call, std::size_t first, std::size_t end,
               Arrays& values) {
  const ModelGraph& graph = *call.graph;
  const auto layers = std::span(graph.nodes).subspan(first, end - first);
  std::set<ValueIndex> read;
  std::set<ValueIndex> left;
  for (const ModelNode& layer : layers) {
    for (const ValueIndex value : layer.inputs) {
      if (value != kNoValue && values[value].defined() && !graph[value].array.defined()) read.insert(value);
    }
    left.insert(layer.outputs.begin(), layer.outputs.end());
    for (const ValueIndex value : layer.last_uses) left.erase(value);
  }
  std::string key = fmt::format("{} {} ", fmt::ptr(&graph), first);
  std::vector<ValueIndex> arguments;
  Arrays inputs;
  for (const ValueIndex value : read) {
    if (!graph[value].is_static) {
      inputs.push_back(values[arguments.emplace_back(value)]);
      continue;
    }
    const ArrayBytes bytes(values[value]);
    append_identity(key, type_of(values[value]));
    key.append(reinterpret_cast<const char*>(bytes.bytes().data()), bytes.bytes().size());
  }
  const auto stage = [&](const Arrays& symbols) {
    Arrays traced = values;
    for (std::size_t i = 0; i < symbols.size(); ++i) traced[arguments[i]] = symbols[i];
    for (std::size_t index = first; index < end; ++index) run_layer(call, index, traced);
    Arrays results;
    for (const ValueIndex value : left) results.push_back(traced[value]);
    return results;
  };
  Arrays results = predictor.run_stage(std::move(key), stage, inputs, call.where);
  for (std::size_t i = 0; const ValueIndex value : left) values[value] = std::move(results[i++]);
  for (const ModelNode& layer : layers) {
    for (const ValueIndex value : layer.last_uses) values[value] = {};
  }
}

}  // namespace

void offer_weights(const nn::Module& model, const ModelGraph& graph) {
  PredictorHooks* predictor = PredictorHooks::active();
  if (predictor == nullptr || !predictor->wants_weights_of(model)) return;
  // The graph has a handle, as do the layer that owns the parameter and the unpruned graph.
  const long own_handles = graph.unpruned != nullptr ? 3 : 2;
  const RecordingScope at_once(nullptr);
  std::unordered_set<const Storage*> weights;
  for (const ModelValue& value : graph.values) {
    if (value.role != ModelValue::Role::parameter || !value.array.defined()) continue;
    value.array.wait();  // a node that is still loading it holds its storage
    const StoragePtr& storage = data_of(value.array).storage;
    if (ArrayAccess::handles(value.array) == own_handles && storage.use_count() == 1)
      weights.insert(storage.get());
  }
  // Such a layer may read a weight while it is traced, when only a plan could recover that.
  for (const ModelNode& layer : graph.nodes) {
    for (const ValueIndex value : layer.inputs) {
      if (layer.reads_values && value != kNoValue && graph[value].array.defined())
        weights.erase(data_of(graph[value].array).storage.get());
    }
  }
  predictor->take_weights(std::move(weights));
}

void run_layers(const ModelCall& call, Arrays& values) {
  const std::vector<ModelNode>& nodes = call.graph->nodes;
  PredictorHooks* predictor = active_recorder() == nullptr ? PredictorHooks::active() : nullptr;
  if (predictor != nullptr) admit(*predictor, call);
  for (std::size_t first = 0; first < nodes.size();) {
    std::size_t end = first;
    while (predictor != nullptr && end < nodes.size() && !nodes[end].reads_values) ++end;
    // Planning for each new shape would cost more than it saves a few layers.
    constexpr std::size_t kFewestLayers = 8;
    if (end - first >= kFewestLayers) {
      run_stage(*predictor, call, std::exchange(first, end), end, values);
    } else {
      run_layer(call, first++, values);
    }
  }
}

}  // namespace sluice::detail
