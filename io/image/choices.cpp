// Makes an image's random choices. Each augmentation has its own stream, so enabling one changes no other.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "io/image/augment.h"
#include "io/image/codecs.h"

namespace sluice::detail {

namespace {

using Purpose = Draws::Purpose;

double draw_in(io::Interval interval, std::uint32_t bits) {
  return interval.min + ((interval.max - interval.min) * double{unit_float(bits)});
}

double draw_within(double limit, std::uint32_t bits) { return ((2 * double{unit_float(bits)}) - 1) * limit; }

/// Returns a uniform integer from 0 to `last`, inclusive.
int draw_up_to(std::int64_t last, std::uint32_t bits) { return static_cast<int>(((last + 1) * bits) >> 32); }

/// Draws from a normal distribution with the Box-Muller transform.
float draw_normal(double deviation, std::uint32_t radius, std::uint32_t angle) {
  return static_cast<float>(deviation * std::sqrt(-2 * std::log(1 - double{unit_float(radius)})) *
                            std::cos(2 * std::numbers::pi * unit_float(angle)));
}

/// The frame grows to `least` where the scale would leave it smaller.
Affine choose_warp(const io::Warp& warp, Extent image, Extent least, const RandomBits& random) {
  const double scale = draw_in(warp.scale, random.word[0]);
  const double aspect = draw_in(warp.aspect, random.word[1]);
  const Extent frame = scaled(image, scale);
  return {
      .degrees = draw_within(warp.max_rotation, random.word[2]),
      .stretch_x = 2 * scale / (1 + aspect),
      .stretch_y = 2 * scale * aspect / (1 + aspect),
      .shear = draw_within(warp.max_shear, random.word[3]),
      .frame = {.height = std::max(frame.height, least.height), .width = std::max(frame.width, least.width)}};
}

/// Draws the size of a random crop. Returns nullopt if none of ten attempts fits in the image.
std::optional<Extent> choose_rectangle(const io::ResizedCrop& crop, Extent image, const Draws& draws,
                                       std::size_t sample) {
  constexpr std::size_t kTries = 10;
  for (std::size_t attempt = 0; attempt < kTries; ++attempt) {
    const RandomBits random = draws.bits(Purpose::crop_size, (sample * kTries) + attempt);
    const double area = draw_in(crop.area, random.word[0]) * image.height * image.width;
    const double drawn = draw_in(crop.aspect, random.word[1]);
    const double aspect = random.word[2] % 2 == 0 ? drawn : 1 / drawn;
    const double height = std::max(std::round(std::sqrt(area / aspect)), 1.0);
    const double width = std::max(std::round(std::sqrt(area * aspect)), 1.0);
    if (height <= image.height && width <= image.width) {
      return Extent{.height = static_cast<int>(height), .width = static_cast<int>(width)};
    }
  }
  return std::nullopt;
}

/// Returns the largest extent that fits in `image` and has the aspect ratio of `shape`.
Extent largest_like(Extent shape, Extent image) {
  return scaled(shape, std::min(static_cast<double>(image.height) / shape.height,
                                static_cast<double>(image.width) / shape.width));
}

void choose_geometry(AugmentParams& edit, Extent image, const io::LoaderOptions& options, const Draws& draws,
                     std::size_t sample) {
  const io::Augmentation& augment = options.augment;
  const Extent output{.height = static_cast<int>(options.image_shape[1]),
                      .width = static_cast<int>(options.image_shape[2])};
  const auto padded = [](Extent extent, int pad) {
    return Extent{.height = extent.height + (2 * pad), .width = extent.width + (2 * pad)};
  };
  if (const int shorter = std::min(image.height, image.width);
      options.shorter_side != 0 && options.shorter_side != shorter) {
    edit.resize = image = scaled(image, static_cast<double>(options.shorter_side) / shorter);
  }
  Extent needed = augment.resized_crop ? Extent{} : output;
  if (augment.crop_size) needed.height = needed.width = static_cast<int>(augment.crop_size->max);
  if (augment.warp != io::Warp{}) {
    edit.warp =
        choose_warp(augment.warp, image, padded(needed, -augment.pad), draws.bits(Purpose::warp, sample));
    image = edit.warp->frame;
  }
  const Extent room = padded(image, augment.pad);
  if (room.height < needed.height || room.width < needed.width) {
    throw Error(
        fmt::format("the image is {} high and {} wide, which with a padding of {} is too small for {}",
                    image.height, image.width, augment.pad,
                    augment.crop_size ? fmt::format("a crop of {}", needed.height)
                                      : "the shape " + to_string(options.image_shape)));
  }

  bool anywhere = augment.random_crop;
  if (augment.resized_crop) {
    const std::optional<Extent> fitted = choose_rectangle(*augment.resized_crop, room, draws, sample);
    edit.crop = fitted.value_or(largest_like(output, room));
    anywhere = fitted.has_value();
  } else if (augment.crop_size) {
    const auto least = static_cast<int>(augment.crop_size->min);
    const int side =
        least + draw_up_to(needed.height - least, draws.bits(Purpose::crop_size, sample).word[0]);
    edit.crop = {.height = side, .width = side};
  }
  const auto corner = [&](int spare, std::uint32_t bits) {
    return (anywhere ? draw_up_to(spare, bits) : spare / 2) - augment.pad;
  };
  const RandomBits random = draws.bits(Purpose::geometry, sample);
  edit.top = corner(room.height - edit.crop.value_or(output).height, random.word[0]);
  edit.left = corner(room.width - edit.crop.value_or(output).width, random.word[1]);
}

bool choose_mirror(const io::Augmentation& augment, const Draws& draws, std::size_t sample) {
  if (!augment.random_mirror) return false;
  const Draws source = augment.alternate_mirror ? Draws{.seed = draws.seed} : draws;
  return (source.bits(Purpose::geometry, sample).word[2] + draws.epoch - source.epoch) % 2 == 1;
}

std::array<ColorScaling, 3> choose_jitter(const io::ColorJitter& jitter, const RandomBits& random) {
  using Kind = ColorScaling::Kind;
  const auto factor = [&](double limit, int word) {
    return static_cast<float>(1 + draw_within(limit, random.word[word]));
  };
  std::array steps{ColorScaling{.kind = Kind::brightness, .factor = factor(jitter.brightness, 0)},
                   ColorScaling{.kind = Kind::contrast, .factor = factor(jitter.contrast, 1)},
                   ColorScaling{.kind = Kind::saturation, .factor = factor(jitter.saturation, 2)}};
  const int order = draw_up_to(5, random.word[3]);
  std::swap(steps[2], steps[order % 3]);
  std::swap(steps[1], steps[order / 3]);
  return steps;
}

void choose_colors(AugmentParams& edit, const io::Augmentation& augment, const Draws& draws,
                   std::size_t sample) {
  if (augment.jitter != io::ColorJitter{}) {
    edit.jitter = choose_jitter(augment.jitter, draws.bits(Purpose::jitter, sample));
  }
  if (augment.max_hue != 0 || augment.max_saturation != 0 || augment.max_lightness != 0) {
    const RandomBits random = draws.bits(Purpose::color, sample);
    // MXNet rounds these towards zero.
    edit.shift = HslShift{.hue = static_cast<int>(draw_within(augment.max_hue, random.word[0])),
                          .saturation = static_cast<int>(draw_within(augment.max_saturation, random.word[1])),
                          .lightness = static_cast<int>(draw_within(augment.max_lightness, random.word[2]))};
  }
  if (augment.pca_noise != 0) {
    const RandomBits radii = draws.bits(Purpose::lighting, 2 * sample);
    const RandomBits angles = draws.bits(Purpose::lighting, (2 * sample) + 1);
    const auto amount = [&](int i) { return draw_normal(augment.pca_noise, radii.word[i], angles.word[i]); };
    edit.lighting = lighting_offsets({amount(0), amount(1), amount(2)});
  }
}

}  // namespace

AugmentParams choose_edit(const io::Image& image, const io::LoaderOptions& options, const Draws& draws,
                          std::size_t sample) {
  check_image(image);
  AugmentParams edit;
  choose_geometry(edit, {.height = image.height, .width = image.width}, options, draws, sample);
  choose_colors(edit, options.augment, draws, sample);
  edit.mirror = choose_mirror(options.augment, draws, sample);
  return edit;
}

}  // namespace sluice::detail
