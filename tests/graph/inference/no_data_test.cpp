// NaN, infinities and huge no-data values in the fast kernels, against plain loops in float64.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>

#include "tests/support/arrays.h"

namespace sluice::testing::no_data_test {
namespace {

using Arrays = std::vector<Array>;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr Conv2dOptions kSame{.padding = 1};

Array wide(const Array& x) { return astype(x, DType::float64); }

Array with_value(const Array& x, std::size_t index, float value) {
  Floats numbers = values(x);
  numbers.at(index) = value;
  return array(numbers, x.shape());
}

/// The results that are off by more than `tolerance` times their size plus `scale`, or are another NaN or
/// infinity.
int count_wrong(const Array& actual, const Array& expected, const Array& scale, double tolerance = 1e-4) {
  const Array close = abs(wide(actual) - expected) <= tolerance * (abs(expected) + scale);
  const Array alike = where(isnan(expected), isnan(actual), wide(actual) == expected);
  return static_cast<int>(expected.size() -
                          sum(where(isfinite(expected), close, alike)).item<std::int64_t>());
}

TEST_CASE("a fused ReLU makes 0 of -inf, and keeps +inf and NaN", "[kernels]") {
  Generator random(1);
  const Array bias =
      with_value(with_value(with_value(random.array({16}), 0, -kInfinity), 5, kInfinity), 15, kNan);
  const auto check = [&](const Predictor::Function& function, const Array& x) {
    const Array expected = function({wide(x)})[0];
    const auto compiled = compile([&](const Array& in) { return function({in})[0]; });
    CHECK(relative_error(compiled(x), expected) < convolution_tolerance());
    CHECK(relative_error(Predictor(function, {x})(x), expected) < convolution_tolerance());
  };
  const Array matrix = random.array({16, 16});
  check([&](const Arrays& in) { return Arrays{relu(linear(in[0], matrix, bias))}; }, random.array({5, 16}));
  check([&](const Arrays& in) { return Arrays{relu(linear(in[0], matrix, bias) + in[0])}; },
        random.array({5, 16}));

  const Array per_channel = reshape(bias, {16, 1, 1});
  for (const int window : {1, 3}) {
    for (const int groups : {1, 2, 16}) {
      CAPTURE(window, groups);
      const Array weight = random.array({16, 16 / groups, window, window});
      const auto convolve = [&](const Array& x) {
        return conv2d(x, weight, {.padding = window / 2, .groups = groups});
      };
      const Array x = random.array({2, 16, 10, 11});
      check([&](const Arrays& in) { return Arrays{relu(convolve(in[0]) + per_channel + in[0])}; }, x);
      const BatchNormState state{random.array({16}), bias, random.array({16}), ones({16})};
      check(
          [&](const Arrays& in) {
            return Arrays{relu(batch_norm(convolve(in[0]), state, {.training = false}))};
          },
          x);
    }
  }
}

struct Scene {
  Shape images;
  std::int64_t filters;
};

/// 1 at a few pixels: inside a tile, at its corners, and at the edges of the image.
Array holes_in(const Shape& images, Generator& random, bool in_all_channels) {
  const Shape shape{images[0], in_all_channels ? 1 : images[1], images[2], images[3]};
  Floats holes(shape.size());
  holes.front() = holes.back() = 1;
  for (int hole = 0; hole < 5; ++hole) holes[random.below(shape.size())] = 1;
  return array(holes, shape) > 0;
}

TEST_CASE("a no-data pixel changes only the nine results that see it", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(2);
  int variant = 0;
  for (const auto& [images, filters] :
       {Scene{{2, 16, 12, 12}, 16}, {{1, 32, 13, 14}, 80}, {{3, 16, 23, 17}, 32}}) {
    const Array weight = random.array({filters, images[1], 3, 3});
    const Array turned = random.array({images[1], filters, 3, 3});
    const Array bias = random.array({filters, 1, 1});
    const Array addend = random.array({images[0], filters, images[2], images[3]});
    const auto fused = [&](const Arrays& in) {
      return Arrays{relu(conv2d(in[0], weight, kSame) + bias + (in[1] * 2))};
    };
    const auto compiled = compile([&](const Array& x, const Array& other) { return fused({x, other})[0]; });
    const Predictor predictor(fused, {zeros(images), addend});
    for (const float no_data : {kNan, kInfinity, -kInfinity, -1e9F, -9999.0F, -1e30F}) {
      CAPTURE(images, no_data, ++variant);
      const Array holes = holes_in(images, random, variant % 2 == 0);
      const Array x =
          where(holes, full({}, no_data), variant % 5 == 4 ? zeros(images) : random.array(images));
      // The size of what each result sees.
      const Array scale = conv2d(abs(wide(x)), ones({1, images[1], 3, 3}), kSame) / images[1];
      const Array plain = conv2d(wide(x), weight, kSame);
      CHECK(count_wrong(conv2d(x, weight, kSame), plain, scale) == 0);
      const Array expected = fused({wide(x), wide(addend)})[0];
      CHECK(count_wrong(compiled(x, addend), expected, scale + 1) == 0);
      CHECK(count_wrong(predictor({x, addend})[0], expected, scale + 1) == 0);
      // The images' gradient.
      CHECK(count_wrong(conv_transpose2d(x, turned, {.padding = 1}),
                        conv_transpose2d(wide(x), turned, {.padding = 1}), scale) == 0);
    }
  }
}

TEST_CASE("a no-data pixel whose results are masked leaves the weights' gradient alone", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(3);
  for (const auto& [images, filters] : {Scene{{2, 16, 12, 12}, 16}, {{5, 32, 21, 14}, 48}}) {
    const Array holes = holes_in(images, random, true);
    const Array x = where(holes, full({}, -1e9), random.array(images));
    const Array is_seen = conv2d(wide(holes), ones({1, 1, 3, 3}), kSame) > 0;
    const Array dy = where(is_seen, zeros({}), random.array({images[0], filters, images[2], images[3]}));
    const auto gradient = [&](DType dtype) {
      const Array weight = parameter(zeros({filters, images[1], 3, 3}, {.dtype = dtype}));
      return grad(sum(conv2d(astype(x, dtype), weight, kSame) * dy), {weight})[0];
    };
    CHECK(relative_error(gradient(DType::float32), gradient(DType::float64)) < 5e-5);
  }
}

TEST_CASE("an infinite weight gives infinities of the right signs", "[kernels]") {
  const OnDevice host(cpu());
  Generator random(4);
  constexpr std::size_t kCentreTap = (9 * 37) + 4;
  const Array weight = with_value(random.array({16, 16, 3, 3}), kCentreTap, kInfinity);
  const Array x = random.array({2, 16, 12, 12});
  const auto function = [&](const Arrays& in) { return Arrays{conv2d(in[0], weight, kSame)}; };
  const Array expected = function({wide(x)})[0];
  CHECK(relative_error(function({x})[0], expected) < 5e-5);
  CHECK(relative_error(Predictor(function, {x})(x), expected) < 5e-5);
}

}  // namespace
}  // namespace sluice::testing::no_data_test
