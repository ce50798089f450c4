// Loads or randomly initialises a network's weights.
#pragma once

#include <sluice/io/arrays.h>

#include <vector>

#include "io/mxnet/network.h"

namespace sluice::detail::mxnet {

/// Holds an array for each node that is a parameter or a running statistic. The other variables are inputs.
using Weights = std::vector<Array>;

/// Returns the weights stored in `file`. If any are missing, it throws and names them all.
Weights stored_weights(const Network& network, const io::ArrayFile& file);

/// Creates random weights on the default device, inferring their shapes from those of the required inputs.
Weights random_weights(const Network& network, const std::vector<Shape>& input_shapes);

}  // namespace sluice::detail::mxnet
