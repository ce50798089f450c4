#pragma once

#include <sluice/array.h>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>
#include "ops/core/op.h"

namespace sluice::detail {

/// Receives the gradient of the parameter at `index`. The gradient is an undefined array if the output does
/// not depend on that parameter. If `rows` is defined, the two are a `RowSparse`. Nothing is recorded on the
/// tape during the call.
using GradientSink = std::function<void(std::size_t index, Array gradient, Array rows)>;

/// Differentiates `output` times `scale`, a scalar on its device, and hands over each gradient in the middle
/// of the backward pass, as soon as it is complete and nothing later reads its parameter. The sink may
/// therefore write into the parameter, but not into the gradient. The parameters must be distinct. Those
/// that `sparse` marks get row-sparse gradients.
void stream_gradients(const Array& output, const std::vector<Array>& parameters,
                      const std::vector<bool>& sparse, const Array& scale, const GradientSink& sink,
                      Where where);

using ArrayFunction = std::function<std::vector<Array>(std::span<const Array>)>;

/// Calls `function` on the operands, and returns the vector-Jacobian product with `seeds`, which has an entry
/// for each result. Only the operands in `wanted` get a gradient, and any gradient or seed may be undefined,
/// which stands for 0. The product can be differentiated if this thread is taping. An operator's gradient
/// rule may call this on its decomposition.
std::vector<Array> pull_back(const ArrayFunction& function, std::span<const Array> operands, Slots wanted,
                             std::span<const Array> seeds);

}  // namespace sluice::detail
