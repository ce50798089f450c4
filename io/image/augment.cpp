#include "io/image/augment.h"

#include <algorithm>
#include <span>

namespace sluice::detail {

namespace {

/// Copies `count` pixels into the planes at `out`, converting between grey and RGB.
template <int kFrom, int kTo>
void copy_pixels(const std::uint8_t* __restrict in, std::ptrdiff_t count, float* __restrict out,
                 std::ptrdiff_t plane) {
  for (std::ptrdiff_t x = 0; x < count; ++x, in += kFrom) {
    if constexpr (kFrom > kTo) {  // the luma of BT.601, as in JPEG
      out[x] = static_cast<float>(((19595 * in[0]) + (38470 * in[1]) + (7471 * in[2]) + 32768) >> 16);
    } else {
      for (int c = 0; c < kTo; ++c) out[(c * plane) + x] = in[c % kFrom];
    }
  }
}

/// Copies the part of the crop that lies on the image. The padded image is never built.
void crop(const io::Image& image, int top, int left, const Shape& shape, float fill, float* out) {
  const std::int64_t height = shape[1];
  const std::int64_t width = shape[2];
  const std::int64_t first_y = std::max(0, -top);
  const std::int64_t end_y = std::min<std::int64_t>(height, image.height - top);
  const std::int64_t first_x = std::max(0, -left);
  const std::int64_t count = std::min<std::int64_t>(width, image.width - left) - first_x;
  if (end_y - first_y < height || count < width) std::fill_n(out, shape.size(), fill);
  if (count <= 0) return;
  const auto copy = image.channels == 1 ? (shape[0] == 1 ? copy_pixels<1, 1> : copy_pixels<1, 3>)
                                        : (shape[0] == 1 ? copy_pixels<3, 1> : copy_pixels<3, 3>);
  for (std::int64_t y = first_y; y < end_y; ++y) {
    const std::int64_t pixel = ((top + y) * image.width) + left + first_x;
    copy(image.pixels.data() + (pixel * image.channels), count, out + (y * width) + first_x, height * width);
  }
}

/// Writes the planes of the crop. Without scaling, warping or reflection, it builds no intermediate image.
void place(const io::Image& original, const AugmentParams& edit, const io::LoaderOptions& options,
           float* out) {
  const Shape& shape = options.image_shape;
  const auto fill = static_cast<std::uint8_t>(options.augment.fill);
  std::optional<io::Image> changed;
  const auto image = [&]() -> const io::Image& { return changed ? *changed : original; };
  if (edit.resize) changed = io::resize(image(), edit.resize->height, edit.resize->width);
  if (edit.warp) changed = warp(image(), *edit.warp, fill);
  const bool reflects = options.augment.reflect_padding && options.augment.pad > 0;
  if (!edit.crop && !reflects) return crop(image(), edit.top, edit.left, shape, fill, out);
  const Extent output{.height = static_cast<int>(shape[1]), .width = static_cast<int>(shape[2])};
  const Extent extent = edit.crop.value_or(output);
  io::Image part = reflects ? cut_reflected(image(), edit.top, edit.left, extent)
                            : cut(image(), edit.top, edit.left, extent, fill);
  if (edit.crop) part = io::resize(part, output.height, output.width);
  crop(part, 0, 0, shape, fill, out);
}

float for_channel(const std::vector<float>& values, std::size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

}  // namespace

void render(const io::Image& image, const AugmentParams& edit, const io::LoaderOptions& options, float* out) {
  const Shape& shape = options.image_shape;
  const auto channels = static_cast<std::size_t>(shape[0]);
  const std::int64_t width = shape[2];
  const auto plane = static_cast<std::size_t>(shape[1] * width);
  const std::span planes(out, channels * plane);
  place(image, edit, options, out);
  if (edit.jitter) {
    for (const ColorScaling& scaling : *edit.jitter) scale_colors(planes, channels, scaling);
  }
  if (edit.shift && channels == 3) {
    shift_hsl(out, plane, *edit.shift);
  } else if (edit.shift) {
    const auto lightness = static_cast<float>(edit.shift->lightness);
    for (float& grey : std::span(out, plane)) grey = std::clamp(grey + lightness, 0.0F, 255.0F);
  }
  if (edit.lighting) offset_colors(planes, channels, *edit.lighting);
  if (edit.mirror) {
    for (float* row = out; row != out + (channels * plane); row += width) std::reverse(row, row + width);
  }
  for (std::size_t c = 0; c < channels; ++c) {
    const float mean = for_channel(options.mean, c);
    const float scale = 1 / for_channel(options.stddev, c);
    for (float& value : std::span(out + (c * plane), plane)) value = (value - mean) * scale;
  }
}

}  // namespace sluice::detail
