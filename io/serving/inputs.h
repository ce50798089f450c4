// Adapts arrays and batches of images to what a model's input takes.
#pragma once

#include <sluice/io/model.h>

namespace sluice::detail {

/// Does the work of `Pipeline::prepare`. `image_shape` is that of the model's images, if the array may be
/// one.
Array adapted_array(const Array& array, const io::ModelInput& input, const std::optional<Shape>& image_shape);

/// Gives float32 images (samples, channels, height, width) the input's order of axes, rank and dtype.
Array adapted_images(Array images, const io::ModelInput& input);

}  // namespace sluice::detail
