// Declares the helpers that the standard layers use to create their parameters.
#pragma once

#include <sluice/nn/module.h>

#include <string_view>

namespace sluice::detail {

inline constexpr nn::ParameterOptions kNoDecay{.decay = false};

/// Returns the shape of a layer's parameter, or throws if one of its sizes is not positive.
Shape parameter_shape(std::string_view layer, const Shape& shape, Where where);
void check_dropout(std::string_view layer, double probability, Where where);

}  // namespace sluice::detail
