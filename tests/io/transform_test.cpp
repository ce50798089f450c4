// Warps, scaled crops and changes of colour. augment_test.cpp has the plain crop and the HLS shift.
#include <algorithm>
#include <array>
#include <catch2/catch_approx.hpp>
#include <cmath>
#include <map>
#include <numbers>

#include "io/image/augment.h"
#include "tests/io/support.h"

namespace sluice::io::testing::transform_test {
namespace {

using Catch::Approx;
using detail::Affine;
using detail::AugmentParams;
using detail::ColorScaling;
using detail::Extent;

double pixel(const Image& image, int y, int x, int c, double fill = 0) {
  if (y < 0 || y >= image.height || x < 0 || x >= image.width) return fill;
  return image.pixels[(((y * image.width) + x) * image.channels) + c];
}

std::vector<float> planes_of(const Image& image) {
  std::vector<float> planes;
  for (int c = 0; c < image.channels; ++c) {
    for (int i = 0; i < image.height * image.width; ++i)
      planes.push_back(image.pixels[(i * image.channels) + c]);
  }
  return planes;
}

std::vector<float> rendered(const Image& image, const AugmentParams& edit, const LoaderOptions& options) {
  std::vector<float> out(options.image_shape.size());
  detail::render(image, edit, options, out.data());
  return out;
}

std::vector<AugmentParams> many_edits(const Image& image, const LoaderOptions& options) {
  std::vector<AugmentParams> edits(5000);
  for (std::size_t sample = 0; sample < edits.size(); ++sample) {
    edits[sample] = detail::choose_edit(image, options, {.seed = 1, .epoch = 2}, sample);
  }
  return edits;
}

/// Compares the sorted values with the uniform distribution's quantiles.
template <typename Get>
void check_uniform(const std::vector<AugmentParams>& edits, Get get, double low, double high) {
  std::vector<double> values(edits.size());
  std::ranges::transform(edits, values.begin(), get);
  std::ranges::sort(values);
  double worst = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double quantile = static_cast<double>(i) / static_cast<double>(values.size());
    worst = std::max(worst, std::abs(((values[i] - low) / (high - low)) - quantile));
  }
  CAPTURE(low, high, values.front(), values.back());
  CHECK(worst < 0.03);
}

TEST_CASE("a quarter turn moves whole pixels") {
  const Image image = noise(4, 6, 3, 1);
  const Image turned = detail::warp(image, {.degrees = 90, .frame = {6, 4}}, 0);
  for (int y = 0; y < 6; ++y) {
    for (int x = 0; x < 4; ++x) CHECK(pixel(turned, y, x, 1) == pixel(image, x, 5 - y, 1));
  }
}

TEST_CASE("a warp equals MXNet's matrix under a tent filter") {
  const auto affine = GENERATE(Affine{.frame = {9, 11}}, Affine{25, 1.3, 0.8, 0.2, {12, 10}},
                               Affine{-160, 0.4, 0.5, -0.7, {7, 15}}, Affine{3, 4, 3, 0, {5, 5}});
  const Image image = noise(9, 11, GENERATE(1, 3), 2);
  const Image result = detail::warp(image, affine, 200);
  const double a = std::cos(affine.degrees / 180 * std::numbers::pi);
  const double b = std::sin(affine.degrees / 180 * std::numbers::pi);
  const std::array m{(affine.stretch_x * a) - (affine.shear * b * affine.stretch_y),
                     (affine.stretch_x * b) + (affine.shear * a * affine.stretch_y), -b * affine.stretch_y,
                     a * affine.stretch_y};
  const double determinant = (m[0] * m[3]) - (m[1] * m[2]);
  double worst = 0;
  for (int at = 0; at < result.height * result.width; ++at) {
    const int row = at / result.width;
    const int column = at % result.width;
    const double u = column + 0.5 - (result.width / 2.0);
    const double v = row + 0.5 - (result.height / 2.0);
    const double x = (((m[3] * u) - (m[1] * v)) / determinant) + (image.width / 2.0) - 0.5;
    const double y = (((m[0] * v) - (m[2] * u)) / determinant) + (image.height / 2.0) - 0.5;
    for (int c = 0; c < image.channels; ++c) {
      double expected = 0;
      for (int i = -40; i < 50; ++i) {
        for (int j = -40; j < 50; ++j) {
          expected += std::max(0.0, 1 - std::abs(y - i)) * std::max(0.0, 1 - std::abs(x - j)) *
                      pixel(image, i, j, c, 200);
        }
      }
      worst = std::max(worst, std::abs(pixel(result, row, column, c) - expected));
    }
  }
  CHECK(worst < 0.501);
}

TEST_CASE("scaling, warping, padding and a scaled crop come in that order") {
  const auto [top, left] = GENERATE(table<int, int>({{1, 2}, {-3, -2}, {5, 9}, {-20, 30}}));
  const Image image = noise(20, 30, 3, 3);
  const Affine affine{.degrees = 20, .frame = {10, 15}};
  const Image warped = detail::warp(resize(image, 10, 15), affine, 99);
  Image part{.height = 7, .width = 9, .channels = 3};
  for (int i = 0; i < 7 * 9 * 3; ++i) {
    part.pixels.push_back(
        static_cast<std::uint8_t>(pixel(warped, top + (i / 27), left + (i / 3 % 9), i % 3, 99)));
  }
  const AugmentParams edit{
      .resize = Extent{10, 15}, .warp = affine, .top = top, .left = left, .crop = Extent{7, 9}};
  CHECK(rendered(image, edit, {.image_shape = {3, 12, 5}, .augment = {.fill = 99}}) ==
        planes_of(resize(part, 12, 5)));
}

TEST_CASE("each change of colour equals its formula") {
  using Kind = ColorScaling::Kind;
  const int channels = GENERATE(1, 3);
  const Kind kind = GENERATE(Kind::brightness, Kind::contrast, Kind::saturation);
  const float factor = GENERATE(0.3F, 1.7F);
  const Image image = noise(1, 500, channels, 4);
  const auto grey = [&](int x) {
    return (0.299 * pixel(image, 0, x, 0)) + (0.587 * pixel(image, 0, x, 1 % channels)) +
           (0.114 * pixel(image, 0, x, 2 % channels));
  };
  double mean = 0;
  for (int x = 0; x < 500; ++x) mean += grey(x) / 500;
  const LoaderOptions options{.image_shape = {channels, 1, 500}};
  const std::vector<float> scaled =
      rendered(image, {.jitter = std::array<ColorScaling, 3>{{{}, {kind, factor}, {}}}}, options);
  const std::array<float, 3> offsets{30.2F, -20.7F, 5};
  const std::vector<float> lit = rendered(image, {.lighting = offsets}, options);
  double worst = 0;
  for (int i = 0; i < channels * 500; ++i) {
    const double value = pixel(image, 0, i % 500, i / 500);
    const double other = kind == Kind::brightness ? 0 : kind == Kind::contrast ? mean : grey(i % 500);
    const double offset = channels == 3 ? offsets.at(i / 500) : -2.5511;
    worst = std::max({worst,
                      std::abs(scaled[i] - std::clamp((factor * value) + ((1 - factor) * other), 0.0, 255.0)),
                      std::abs(lit[i] - std::clamp(value + offset, 0.0, 255.0))});
  }
  CHECK(worst < 0.501);
}

TEST_CASE("warps are drawn uniformly, and always leave room for the crop") {
  const auto edits = many_edits(
      noise(32, 32, 3, 1),
      {.image_shape = {3, 28, 28},
       .augment = {
           .warp = {.max_rotation = 10, .max_shear = 0.1, .scale = {0.5, 1.5}, .aspect = {0.75, 1.25}},
           .pad = 4}});
  const auto scale = [](const AugmentParams& edit) {
    return (edit.warp->stretch_x + edit.warp->stretch_y) / 2;
  };
  check_uniform(edits, scale, 0.5, 1.5);
  check_uniform(edits, [](const AugmentParams& edit) { return edit.warp->degrees; }, -10, 10);
  check_uniform(edits, [](const AugmentParams& edit) { return edit.warp->shear; }, -0.1, 0.1);
  check_uniform(
      edits, [](const AugmentParams& edit) { return edit.warp->stretch_y / edit.warp->stretch_x; }, 0.75,
      1.25);
  CHECK(std::ranges::all_of(edits, [&](const AugmentParams& edit) {
    return edit.warp->frame.width == std::max(20L, std::lround(32 * scale(edit)));
  }));
}

TEST_CASE("resized crops have the area and the proportions asked for, anywhere in the image") {
  const Image image = noise(400, 500, 1, 1);
  LoaderOptions options{.image_shape = {3, 8, 16},
                        .augment = {.resized_crop = ResizedCrop{.area = {0.1, 0.3}, .aspect = {1.2, 2}}}};
  const auto edits = many_edits(image, options);
  const auto aspect = [](const AugmentParams& edit) { return 1.0 * edit.crop->width / edit.crop->height; };
  check_uniform(
      edits, [](const AugmentParams& edit) { return edit.crop->height * edit.crop->width / 2e5; }, 0.1, 0.3);
  check_uniform(
      edits, [&](const AugmentParams& edit) { return std::max(aspect(edit), 1 / aspect(edit)); }, 1.2, 2);
  check_uniform(
      edits, [](const AugmentParams& edit) { return edit.top / (400.0 - edit.crop->height); }, 0, 1);
  check_uniform(
      edits, [](const AugmentParams& edit) { return edit.left / (500.0 - edit.crop->width); }, 0, 1);
  CHECK(std::abs(std::ranges::count_if(edits, [&](const AugmentParams& edit) { return aspect(edit) > 1; }) -
                 2500) < 150);

  options.augment.resized_crop->area = {1, 1};
  const AugmentParams central = detail::choose_edit(noise(10, 100, 1, 1), options, {}, 0);
  CHECK(std::array{central.top, central.left, central.crop->height, central.crop->width} ==
        std::array{0, 40, 10, 20});
}

TEST_CASE("square crops take every size in their interval, after the shorter side is scaled") {
  LoaderOptions options{
      .image_shape = {3, 8, 8}, .shorter_side = 20, .augment = {.crop_size = Interval{17, 20}}};
  std::map<int, int> sides;
  for (const AugmentParams& edit : many_edits(noise(90, 60, 1, 1), options)) {
    const int side = edit.crop->height;
    if (edit.resize == Extent{30, 20} && edit.crop->width == side && edit.top == (30 - side) / 2)
      ++sides[side];
  }
  for (int side = 17; side <= 20; ++side) CHECK(std::abs(sides[side] - 1250) < 120);
  options.shorter_side = 19;
  CHECK_THROWS_WITH(detail::choose_edit(noise(90, 60, 1, 1), options, {}, 0), Says("19 wide", "crop of 20"));
}

TEST_CASE("colour jitter comes in every order, and lighting has ImageNet's spread") {
  const auto edits =
      many_edits(noise(1, 1, 3, 1),
                 {.image_shape = {3, 1, 1}, .augment = {.jitter = {0.1, 0.2, 0.3}, .pca_noise = 0.1}});
  for (int kind = 0; kind < 3; ++kind) {
    const auto factor = [&](const AugmentParams& edit) {
      return std::ranges::find(*edit.jitter, static_cast<ColorScaling::Kind>(kind), &ColorScaling::kind)
          ->factor;
    };
    check_uniform(edits, factor, 0.9 - (0.1 * kind), 1.1 + (0.1 * kind));
  }
  std::map<std::pair<ColorScaling::Kind, ColorScaling::Kind>, int> orders;
  double grey = 0;
  double warmth = 0;
  for (const AugmentParams& edit : edits) {
    ++orders[{(*edit.jitter)[0].kind, (*edit.jitter)[1].kind}];
    const auto [red, green, blue] = *edit.lighting;
    grey += std::pow(red + green + blue, 2) / 3 / 5000;
    warmth += std::pow(red - blue, 2) / 2 / 5000;
  }
  for (const auto& [order, count] : orders) CHECK(std::abs(count - 833) < 100);
  // The first two components are nearly grey, and red against blue.
  CHECK(std::sqrt(grey) == Approx(5.546).epsilon(0.04));
  CHECK(std::sqrt(warmth) == Approx(0.4794).epsilon(0.04));
}

struct Noises : Dataset {
  [[nodiscard]] std::size_t size() const override { return 6; }
  [[nodiscard]] Sample get(std::size_t index) const override { return {.image = noise(20, 30, 3, index)}; }
};

TEST_CASE("the epoch changes every augmentation, and threads and batch size change none") {
  const auto augment =
      GENERATE(Augmentation{.warp = {.max_rotation = 30}}, Augmentation{.crop_size = Interval{4, 19}},
               Augmentation{.resized_crop = ResizedCrop{}}, Augmentation{.jitter = {.contrast = 0.5}},
               Augmentation{.pca_noise = 0.5});
  const auto epoch = [&](int number, int batch_size, int threads) {
    Loader loader(
        std::make_shared<Noises>(),
        {.batch_size = batch_size, .image_shape = {3, 8, 8}, .augment = augment, .threads = threads});
    std::vector<float> values;
    for (const Batch& batch : loader.epoch(number)) {
      std::ranges::copy(batch.images.to_vector<float>(), std::back_inserter(values));
    }
    return values;
  };
  CHECK(epoch(0, 6, 1) == epoch(0, 4, 3));
  CHECK(epoch(0, 6, 1) != epoch(1, 6, 1));
}

TEST_CASE("augmentations that make no sense are refused") {
  const auto load = [](const Augmentation& augment) {
    return Loader(std::make_shared<Noises>(), {.image_shape = {3, 8, 8}, .augment = augment});
  };
  CHECK_THROWS_WITH(load({.warp = {.max_rotation = NAN}}), Says("warp.max_rotation", "nan"));
  CHECK_THROWS_WITH(load({.warp = {.scale = {2, 1}}}), Says("warp.scale.max", "from 2", "is 1"));
  CHECK_THROWS_WITH(load({.resized_crop = ResizedCrop{.area = {8, 100}}}), Says("area.min", "is 8"));
  CHECK_THROWS_WITH(load({.crop_size = Interval{}, .resized_crop = ResizedCrop{}}), Says("not both"));
  CHECK_THROWS_WITH(load({.jitter = {.brightness = -0.1}}), Says("jitter.brightness", "-0.1"));
}

}  // namespace
}  // namespace sluice::io::testing::transform_test
