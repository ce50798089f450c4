// Augments a decoded image and writes it into its row of a batch.
#pragma once

#include <sluice/io/loader.h>

#include <optional>

#include "io/data/draws.h"
#include "io/image/color.h"
#include "io/image/geometry.h"

namespace sluice::detail {

/// Holds the random augmentation choices for one image.
struct AugmentParams {
  std::optional<Extent> resize{};
  std::optional<Affine> warp{};
  /// The crop's corner is relative to the resized and warped image, and is negative in the padding.
  int top = 0;
  int left = 0;
  /// Holds the crop's size if the crop is to be resized.
  std::optional<Extent> crop{};
  bool mirror = false;
  std::optional<std::array<ColorScaling, 3>> jitter{};
  std::optional<HslShift> shift{};
  std::optional<std::array<float, 3>> lighting{};
};

/// Throws if the image is not valid, or too small for the crop.
AugmentParams choose_edit(const io::Image& image, const io::LoaderOptions& options, const Draws& draws,
                          std::size_t sample);

/// Writes the `image_shape.size()` values of the edited and normalised image.
void render(const io::Image& image, const AugmentParams& edit, const io::LoaderOptions& options, float* out);

}  // namespace sluice::detail
