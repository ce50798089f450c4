#pragma once

#include <cstddef>

namespace sluice::detail {

/// Offsets in OpenCV's 8-bit HLS, where hue runs from 0 to 180 and the others from 0 to 255.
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
