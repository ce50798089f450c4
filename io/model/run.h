// Interprets an imported graph.
#pragma once

#include <span>

#include "io/model/graph.h"

namespace sluice::detail {

struct ModelCall {
  const nn::Module& model;
  const std::shared_ptr<const ModelGraph>& graph;
  /// Holds the submodule of each node.
  std::span<const nn::Module* const> layers;
  Device device;
  Where where;
};

/// Gives the parameters that nothing else has a handle to, to a predictor that owns the model. Call it before
/// making further handles.
void offer_weights(const nn::Module& model, const ModelGraph& graph);

/// Takes the values that are known before the first layer, and leaves the outputs among them. In a predictor
/// that needs it, the layers run in stages: see graph/runtime/predictor_hooks.h.
void run_layers(const ModelCall& call, std::vector<Array>& values);

}  // namespace sluice::detail
