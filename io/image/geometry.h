// Declares the geometric transforms, which each return a new image.
#pragma once

#include <sluice/io/image.h>

#include <cstdint>

namespace sluice::detail {

struct Extent {
  int height = 0;
  int width = 0;
  friend bool operator==(Extent, Extent) = default;
};

/// Scales and rounds each side, to at least one pixel. Throws if the result exceeds the image size limit.
Extent scaled(Extent extent, double factor);

/// A picture is rotated anticlockwise, then stretched, then sheared, and centred in a new frame.
struct Affine {
  double degrees = 0;
  double stretch_x = 1;
  double stretch_y = 1;
  double shear = 0;
  Extent frame{};
};

/// Applies the warp with bilinear sampling. Pixels outside the image have the value `fill`.
io::Image warp(const io::Image& image, const Affine& affine, std::uint8_t fill);

/// Crops a rectangle at (`top`, `left`) in the image. Pixels outside the image have the value `fill`.
io::Image cut(const io::Image& image, int top, int left, Extent extent, std::uint8_t fill);

/// Crops like `cut`, but pads with the image's reflections about its outermost pixels.
io::Image cut_reflected(const io::Image& image, int top, int left, Extent extent);

}  // namespace sluice::detail
