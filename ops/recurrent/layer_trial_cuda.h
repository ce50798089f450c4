#pragma once

#include "ops/recurrent/whole_layer.h"

namespace sluice::detail::cuda {

/// Returns whether cuDNN's layer matches the results and the gradients of Sluice's own cells on this GPU.
bool layer_passes_trial(const WholeLayer& layer, Device device);

}  // namespace sluice::detail::cuda
