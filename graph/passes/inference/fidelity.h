// Decides how much of a model can be quantized, by comparing its outputs with the float32 model's.
#pragma once

#include <sluice/array.h>

#include <functional>
#include <vector>

#include "graph/passes/inference/calibration.h"

namespace sluice::detail {

/// Holds a model's outputs for each of several batches.
using BatchOutputs = std::vector<std::vector<Array>>;

/// Returns the largest error of any output, in the sense of `QuantizeOptions::max_error`.
double output_error(const BatchOutputs& outputs, const BatchOutputs& references);

/// Bisects for the fewest layers to leave in float32, those with the worst outliers first. The last
/// calibration for which `error_of` is at most `max_error` is the best. It warns if there is none.
void limit_error(Calibration calibration, double max_error,
                 const std::function<double(const Calibration&)>& error_of);

}  // namespace sluice::detail
