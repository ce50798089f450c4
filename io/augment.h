// From a decoded image to its place in a batch.
#pragma once

#include <sluice/io/loader.h>

#include <optional>

#include "io/draws.h"
#include "io/hsl.h"

namespace sluice::detail {

/// The random choices for one image.
struct ImageEdit {
  /// The crop's corner in the image; it is negative in the padding.
  int top = 0;
  int left = 0;
  bool mirror = false;
  std::optional<HslShift> shift{};
};

/// Throws if the image is not valid, or too small for the crop.
ImageEdit choose_edit(const io::Image& image, const io::LoaderOptions& options, const Draws& draws,
                      std::size_t sample);

/// Writes the `image_shape.size()` values of the edited and normalised image.
void render(const io::Image& image, const ImageEdit& edit, const io::LoaderOptions& options, float* out);

}  // namespace sluice::detail
