// Declares the helpers that the standard layers use to create their parameters.
#pragma once

#include <sluice/nn/module.h>

#include <string_view>

namespace sluice::detail {

inline constexpr nn::ParameterOptions kNoDecay{.decay = false};

/// Returns the options for a parameter of this type. Optimisers take no 16-bit floats.
inline nn::ParameterOptions options_in(DType dtype, nn::ParameterOptions options = {}) {
  options.trainable &= dtype == DType::float32 || dtype == DType::float64;
  return options;
}

/// Returns the shape of a layer's parameter, or throws if one of its sizes is not positive.
Shape parameter_shape(std::string_view layer, const Shape& shape, Where where);
void check_dropout(std::string_view layer, double probability, Where where);

}  // namespace sluice::detail
