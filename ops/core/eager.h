// Runs operators on concrete arrays, as nodes of the default engine.
#pragma once

#include <span>
#include <vector>

#include "ops/core/op.h"

namespace sluice::detail {

/// Pushes a call that has been checked, with the changes of layout that its kernel needs.
std::vector<Array> run_eagerly(const Op& op, std::span<const Array> inputs,
                               std::span<const TensorType> input_types,
                               std::span<const TensorType> output_types, std::span<const Array> targets,
                               Where where);

/// `array` itself if it is stored that way, else a copy that is. Nothing is taped.
Array in_layout(const Array& array, Layout layout, Where where);

/// Whether work on this many bytes costs less than handing it to a worker.
inline bool is_cheap(std::size_t bytes) { return bytes <= std::size_t{32} << 10U; }

}  // namespace sluice::detail
