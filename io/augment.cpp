#include "io/augment.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "io/codecs.h"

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
void crop(const io::Image& image, const ImageEdit& edit, const Shape& shape, float fill, float* out) {
  const std::int64_t height = shape[1];
  const std::int64_t width = shape[2];
  const std::int64_t first_y = std::max(0, -edit.top);
  const std::int64_t end_y = std::min<std::int64_t>(height, image.height - edit.top);
  const std::int64_t first_x = std::max(0, -edit.left);
  const std::int64_t count = std::min<std::int64_t>(width, image.width - edit.left) - first_x;
  if (end_y - first_y < height || count < width) std::fill_n(out, shape.size(), fill);
  if (count <= 0) return;
  const auto copy = image.channels == 1 ? (shape[0] == 1 ? copy_pixels<1, 1> : copy_pixels<1, 3>)
                                        : (shape[0] == 1 ? copy_pixels<3, 1> : copy_pixels<3, 3>);
  for (std::int64_t y = first_y; y < end_y; ++y) {
    const std::int64_t pixel = ((edit.top + y) * image.width) + edit.left + first_x;
    copy(image.pixels.data() + (pixel * image.channels), count, out + (y * width) + first_x, height * width);
  }
}

/// MXNet's rule: uniform on (-limit, limit), then rounded towards zero.
int draw_offset(std::uint32_t bits, int limit) {
  return static_cast<int>(((2 * double{unit_float(bits)}) - 1) * limit);
}

float for_channel(const std::vector<float>& values, std::size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

}  // namespace

ImageEdit choose_edit(const io::Image& image, const io::LoaderOptions& options, const Draws& draws,
                      std::size_t sample) {
  check_image(image);
  const io::Augmentation& augment = options.augment;
  const std::int64_t spare_y = image.height + (2 * augment.pad) - options.image_shape[1];
  const std::int64_t spare_x = image.width + (2 * augment.pad) - options.image_shape[2];
  if (spare_y < 0 || spare_x < 0) {
    throw Error(fmt::format(
        "the image is {} high and {} wide, which with a padding of {} is too small for the shape {}",
        image.height, image.width, augment.pad, to_string(options.image_shape)));
  }
  const auto corner = [&](std::int64_t spare, std::uint32_t bits) {
    return static_cast<int>(augment.random_crop ? ((spare + 1) * bits) >> 32 : spare / 2) - augment.pad;
  };
  const RandomBits geometry = draws.bits(Draws::Purpose::geometry, sample);
  ImageEdit edit{.top = corner(spare_y, geometry.word[0]),
                 .left = corner(spare_x, geometry.word[1]),
                 .mirror = augment.random_mirror && geometry.word[2] % 2 == 1};
  if (augment.max_hue != 0 || augment.max_saturation != 0 || augment.max_lightness != 0) {
    const RandomBits color = draws.bits(Draws::Purpose::color, sample);
    edit.shift = HslShift{.hue = draw_offset(color.word[0], augment.max_hue),
                          .saturation = draw_offset(color.word[1], augment.max_saturation),
                          .lightness = draw_offset(color.word[2], augment.max_lightness)};
  }
  return edit;
}

void render(const io::Image& image, const ImageEdit& edit, const io::LoaderOptions& options, float* out) {
  const Shape& shape = options.image_shape;
  const auto channels = static_cast<std::size_t>(shape[0]);
  const std::int64_t width = shape[2];
  const auto plane = static_cast<std::size_t>(shape[1] * width);
  crop(image, edit, shape, static_cast<float>(options.augment.fill), out);
  if (edit.shift && channels == 3) {
    shift_hsl(out, plane, *edit.shift);
  } else if (edit.shift) {
    const auto lightness = static_cast<float>(edit.shift->lightness);
    for (float& grey : std::span(out, plane)) grey = std::clamp(grey + lightness, 0.0F, 255.0F);
  }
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
