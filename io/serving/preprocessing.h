// Declares the steps of preprocessing that `preprocess` and a pipeline share.
#pragma once

#include <sluice/io/model.h>
#include <sluice/io/preprocessing.h>

namespace sluice::detail {

/// Scales an image so that it covers the crop. With `fit` and no `shorter_side`, it is scaled only if it is
/// smaller than the crop, or over 1.5 times as large. Otherwise it throws if it is too small.
io::Image scaled_for_crop(io::Image image, const io::LoaderOptions& options, bool fit);

/// Works like `io::preprocess`, with options that `io::loader_options_of` has checked.
Array preprocess_image(const io::Image& image, const io::LoaderOptions& options, bool fit, Device device);

/// Returns whether an input is a batch of images with the channels last, as TensorFlow's models take them.
bool is_channels_last(const io::ModelInput& input);

/// Adds the "image_shape" that the first input fixes, unless the metadata has one.
io::Metadata with_image_shape(io::Metadata metadata, const std::vector<io::ModelInput>& inputs);

}  // namespace sluice::detail
