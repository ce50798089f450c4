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

/// Takes the values that are known before the first layer, and leaves the outputs among them. In a predictor
/// that needs it, the layers run in stages: see graph/runtime/stages.h.
void run_layers(const ModelCall& call, std::vector<Array>& values);

}  // namespace sluice::detail
