#include "io/image/geometry.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "io/image/codecs.h"

namespace sluice::detail {

namespace {

io::Image filled_image(Extent extent, int channels, std::uint8_t fill) {
  io::Image image = blank_image(extent.height, extent.width, channels);
  std::ranges::fill(image.pixels, fill);
  return image;
}

/// Writes the channels interpolated at the point (x, y), which lies less than a pixel outside the image.
void interpolate(const io::Image& image, double x, double y, std::uint8_t fill, std::uint8_t* out) {
  const int left = static_cast<int>(x + 1) - 1;
  const int top = static_cast<int>(y + 1) - 1;
  const auto across = static_cast<float>(x - left);
  const auto down = static_cast<float>(y - top);
  for (int c = 0; c < image.channels; ++c) {
    const auto at = [&](int row, int column) -> float {
      if (row < 0 || row >= image.height || column < 0 || column >= image.width) return fill;
      return image.pixels[(((row * image.width) + column) * image.channels) + c];
    };
    const auto along = [&](int row) { return ((1 - across) * at(row, left)) + (across * at(row, left + 1)); };
    const float half_above = ((1 - down) * along(top)) + (down * along(top + 1)) + 0.5F;
    out[c] = static_cast<std::uint8_t>(half_above);
  }
}

/// Reflects the index `place`, which may be out of bounds, into a line of `size` pixels.
int reflected(int place, int size) {
  if (place >= 0 && place < size) return place;
  const int period = std::max(2 * (size - 1), 1);
  const int phase = std::abs(place) % period;
  return phase < size ? phase : period - phase;
}

}  // namespace

Extent scaled(Extent extent, double factor) {
  const auto side = [&](int pixels) { return std::max<std::int64_t>(std::llround(pixels * factor), 1); };
  check_image_size(side(extent.height), side(extent.width));
  return {.height = static_cast<int>(side(extent.height)), .width = static_cast<int>(side(extent.width))};
}

io::Image warp(const io::Image& image, const Affine& affine, std::uint8_t fill) {
  io::Image result = filled_image(affine.frame, image.channels, fill);
  const double cosine = std::cos(affine.degrees * std::numbers::pi / 180);
  const double sine = std::sin(affine.degrees * std::numbers::pi / 180);
  std::uint8_t* out = result.pixels.data();
  for (int row = 0; row < result.height; ++row) {
    const double down = row - ((result.height - 1) / 2.0);
    for (int column = 0; column < result.width; ++column, out += image.channels) {
      // The inverse transform undoes the shear, the stretch and the rotation, in that order.
      const double u = (column - ((result.width - 1) / 2.0) - (affine.shear * down)) / affine.stretch_x;
      const double v = down / affine.stretch_y;
      const double x = (cosine * u) - (sine * v) + ((image.width - 1) / 2.0);
      const double y = (sine * u) + (cosine * v) + ((image.height - 1) / 2.0);
      if (x > -1 && x < image.width && y > -1 && y < image.height) interpolate(image, x, y, fill, out);
    }
  }
  return result;
}

io::Image cut(const io::Image& image, int top, int left, Extent extent, std::uint8_t fill) {
  io::Image result = filled_image(extent, image.channels, fill);
  const int first_x = std::max(0, -left);
  const int count = std::min(extent.width, image.width - left) - first_x;
  for (int y = std::max(0, -top); count > 0 && y < std::min(extent.height, image.height - top); ++y) {
    std::copy_n(&image.pixels[(((top + y) * image.width) + left + first_x) * image.channels],
                count * image.channels, &result.pixels[((y * extent.width) + first_x) * image.channels]);
  }
  return result;
}

io::Image cut_reflected(const io::Image& image, int top, int left, Extent extent) {
  io::Image result = blank_image(extent.height, extent.width, image.channels);
  const std::ptrdiff_t channels = image.channels;
  std::uint8_t* out = result.pixels.data();
  for (int y = top; y < top + extent.height; ++y) {
    const std::uint8_t* row = &image.pixels[reflected(y, image.height) * channels * image.width];
    for (int x = left, end = left + extent.width; x < end;) {
      const int run = x >= 0 && x < image.width ? std::min(end, image.width) - x : 1;
      out = std::copy_n(row + (reflected(x, image.width) * channels), run * channels, out);
      x += run;
    }
  }
  return result;
}

}  // namespace sluice::detail
