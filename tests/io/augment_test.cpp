#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "io/image/augment.h"
#include "tests/io/support.h"

namespace sluice::io::testing::augment_test {
namespace {

using detail::AugmentParams;
using detail::HslShift;
using Rgb = std::array<double, 3>;

/// Rounds a tie to the even side, whatever the noise in its last bits.
double to_whole(double value) { return std::nearbyint(std::round(value * 1e6) / 1e6); }

/// The textbook's HLS on a scale of 0 to 1, quantised to 8 bits in between.
Rgb reference_shift(Rgb rgb, HslShift shift) {
  const auto [r, g, b] = Rgb{rgb[0] / 255, rgb[1] / 255, rgb[2] / 255};
  const auto [low, high] = std::minmax({r, g, b});
  double h = 0;
  double s = 0;
  double l = (high + low) / 2;
  if (high > low) {
    const double range = high - low;
    s = l < 0.5 ? range / (high + low) : range / (2 - high - low);
    h = 60 * (high == r ? (g - b) / range : high == g ? 2 + ((b - r) / range) : 4 + ((r - g) / range));
    if (h < 0) h += 360;
  }
  h = std::clamp(to_whole(h / 2) + shift.hue, 0.0, 180.0) * 2;
  s = std::clamp(to_whole(s * 255) + shift.saturation, 0.0, 255.0) / 255;
  l = std::clamp(to_whole(l * 255) + shift.lightness, 0.0, 255.0) / 255;
  const double top = l <= 0.5 ? l * (1 + s) : l + s - (l * s);
  const double bottom = (2 * l) - top;
  const auto channel = [&](double angle) {
    angle = std::fmod(angle + 360, 360);
    if (angle < 60) return bottom + ((top - bottom) * angle / 60);
    if (angle < 180) return top;
    return angle < 240 ? bottom + ((top - bottom) * (240 - angle) / 60) : bottom;
  };
  return {to_whole(255 * channel(h + 120)), to_whole(255 * channel(h)), to_whole(255 * channel(h - 120))};
}

/// One pixel at a time, in MXNet's order: pad, crop, jitter, mirror, normalise.
std::vector<double> reference_render(const Image& image, const AugmentParams& edit,
                                     const LoaderOptions& options) {
  const Shape& shape = options.image_shape;
  std::vector<double> out(shape.size());
  for (int y = 0; y < shape[1]; ++y) {
    for (int x = 0; x < shape[2]; ++x) {
      const int from_y = edit.top + y;
      const int from_x = edit.left + x;
      const bool inside = from_y >= 0 && from_y < image.height && from_x >= 0 && from_x < image.width;
      Rgb rgb{};
      for (int c = 0; c < 3; ++c) {
        const int at = (((from_y * image.width) + from_x) * image.channels) + (c % image.channels);
        rgb[c] = inside ? image.pixels[at] : options.augment.fill;
      }
      if (shape[0] == 1) rgb.fill(std::round((0.299 * rgb[0]) + (0.587 * rgb[1]) + (0.114 * rgb[2])));
      if (edit.shift)
        rgb =
            reference_shift(rgb, shape[0] == 1 ? HslShift{.lightness = edit.shift->lightness} : *edit.shift);
      for (int c = 0; c < shape[0]; ++c) {
        const std::int64_t to_x = edit.mirror ? shape[2] - 1 - x : x;
        out[(((c * shape[1]) + y) * shape[2]) + to_x] = (rgb[c] - options.mean[c]) / options.stddev[0];
      }
    }
  }
  return out;
}

TEST_CASE("HSL jitter equals a double-precision HLS") {
  const auto shift =
      GENERATE(HslShift{0, 0, 0}, HslShift{35, -49, 12}, HslShift{-35, 49, -49}, HslShift{180, 255, 0});
  std::vector<Rgb> colors;
  colors.reserve(60'000);
  for (int i = 0; i < 16 * 16 * 16; ++i)
    colors.push_back({17.0 * (i & 15), 17.0 * ((i >> 4) & 15), 17.0 * (i >> 8)});
  std::mt19937 random = seeded(1);
  const auto value = [&] { return static_cast<double>(random() % 256); };
  for (int i = 0; i < 50'001; ++i) colors.push_back({value(), value(), value()});

  const std::size_t count = colors.size();
  std::vector<float> planes(3 * count);
  for (std::size_t i = 0; i < planes.size(); ++i)
    planes[i] = static_cast<float>(colors[i % count][i / count]);
  detail::shift_hsl(planes.data(), count, shift);
  int wrong = 0;
  for (std::size_t i = 0; i < count; ++i) {
    wrong += Rgb{planes[i], planes[count + i], planes[(2 * count) + i]} == reference_shift(colors[i], shift)
                 ? 0
                 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("hue is clamped, not wrapped") {
  std::array<float, 3> red{200, 0, 0};
  detail::shift_hsl(red.data(), 1, {.hue = -30});
  CHECK(red == std::array<float, 3>{200, 0, 0});  // wrapping would give magenta
  detail::shift_hsl(red.data(), 1, {.hue = 30});
  CHECK(red == std::array<float, 3>{200, 200, 0});
}

TEST_CASE("rendering equals the plain pipeline") {
  const int from = GENERATE(1, 3);
  const int to = GENERATE(1, 3);
  LoaderOptions options{
      .image_shape = {to, 5, 7}, .augment = {.fill = 99}, .mean = {10, 20, 30}, .stddev = {58}};
  options.mean.resize(to);
  const Image image = noise(6, 9, from, 2);
  std::mt19937 random = seeded(3);
  double worst = 0;
  for (int top = -7; top <= 8; ++top) {  // from wholly in the padding on one side to the other
    for (int left = -9; left <= 11; ++left) {
      AugmentParams edit{.top = top, .left = left, .mirror = random() % 2 == 0};
      if (random() % 2 == 0)
        edit.shift = {.hue = 4 * top, .saturation = -4 * left, .lightness = 3 * (top + left)};
      std::vector<float> out(options.image_shape.size(), 1e9F);
      detail::render(image, edit, options, out.data());
      const std::vector<double> expected = reference_render(image, edit, options);
      for (std::size_t i = 0; i < out.size(); ++i) worst = std::max(worst, std::abs(out[i] - expected[i]));
    }
  }
  CHECK(worst < 1e-5);
}

TEST_CASE("the random choices have MXNet's distributions") {
  const LoaderOptions options{.image_shape = {3, 28, 28},
                              .augment = {.pad = 4,
                                          .random_crop = true,
                                          .max_hue = 3,
                                          .max_saturation = 4,
                                          .max_lightness = 5,
                                          .random_mirror = true}};
  const Image image = noise(32, 30, 3, 1);
  constexpr int kDraws = 20'000;
  using Shares = std::map<int, double>;
  std::array<Shares, 6> seen;
  for (std::size_t sample = 0; sample < kDraws; ++sample) {
    const AugmentParams edit = detail::choose_edit(image, options, {.seed = 1, .epoch = 2}, sample);
    const HslShift shift = edit.shift.value_or(HslShift{});
    const std::array values{edit.top,  edit.left,        edit.mirror ? 1 : 0,
                            shift.hue, shift.saturation, shift.lightness};
    for (std::size_t i = 0; i < values.size(); ++i) seen[i][values[i]] += 1.0 / kDraws;
  }
  // Rounding towards zero makes a shift of 0 twice as likely as any other.
  const auto check = [](const Shares& shares, int first, int last, int weight_of_zero) {
    CHECK(shares.begin()->first == first);
    CHECK(std::ssize(shares) == last - first + 1);
    for (const auto& [value, share] : shares) {
      CHECK(std::abs(share - ((value == 0 ? weight_of_zero : 1.0) / (last - first + weight_of_zero))) <
            0.015);
    }
  };
  check(seen[0], -4, 8, 1);
  check(seen[1], -4, 6, 1);
  check(seen[2], 0, 1, 1);
  check(seen[3], -2, 2, 2);
  check(seen[4], -3, 3, 2);
  check(seen[5], -4, 4, 2);
}

TEST_CASE("with no augmentation the crop is centred, rounding down") {
  const LoaderOptions options{.image_shape = {3, 28, 28}};
  const AugmentParams edit = detail::choose_edit(noise(33, 31, 3, 1), options, {}, 0);
  CHECK(edit.top == 2);
  CHECK(edit.left == 1);
  CHECK_FALSE(edit.mirror);
  CHECK_FALSE(edit.shift);
  CHECK_THROWS_WITH(detail::choose_edit(noise(33, 27, 3, 1), options, {}, 0), Says("27 wide", "(3, 28, 28)"));
}

}  // namespace
}  // namespace sluice::io::testing::augment_test
