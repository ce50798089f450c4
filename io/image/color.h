// Declares the colour augmentations. `planes` holds one grey plane, or red, green and blue planes. Its values
// are whole numbers from 0 to 255, both before and after a call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace sluice::detail {

/// Moves each value away from an anchor by a factor.
struct ColorScaling {
  /// The anchors are black, the image's mean grey, and the pixel's own grey.
  enum class Kind : std::uint8_t { brightness, contrast, saturation };
  Kind kind = Kind::brightness;
  float factor = 1;
};

void scale_colors(std::span<float> planes, std::size_t channels, ColorScaling scaling);

/// Returns the RGB offsets for these amounts of ImageNet's three principal components.
std::array<float, 3> lighting_offsets(const std::array<float, 3>& amounts);

/// Adds an offset to each channel. A greyscale image gets the luma of the offsets.
void offset_colors(std::span<float> planes, std::size_t channels, const std::array<float, 3>& offsets);

/// Holds offsets in OpenCV's 8-bit HLS, where hue runs from 0 to 180 and the others from 0 to 255.
struct HslShift {
  int hue = 0;
  int saturation = 0;
  int lightness = 0;
};

/// Converts pixels to 8-bit HLS, adds `shift`, clamps (hue too, as MXNet does) and converts back.
/// `planes` holds `count` reds, then greens, then blues: whole numbers from 0 to 255, before and
/// after. Every CPU gives the same result.
void shift_hsl(float* planes, std::size_t count, HslShift shift);

}  // namespace sluice::detail
