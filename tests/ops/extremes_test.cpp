// Values and derivatives at the seams of formulas, and at the ends of a type's range and precision.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <set>

#include "tests/support/arrays.h"

namespace sluice::testing::extremes_test {
namespace {

using Doubles = std::vector<double>;

/// `actual` is `expected` times `unit`.
void check_near(const Array& actual, const Doubles& expected, double unit = 1) {
  const double tolerance = size_of(actual.dtype()) == 2 ? 1e-2 : 1e-5;
  CHECK(relative_error(values(astype(actual, DType::float64) / unit), expected) < tolerance);
}

Array slope(const Array& y, const Array& x) { return grad(sum(y), {x}, {.differentiable = true})[0]; }

TEST_CASE("softplus and its loss are smooth at 0") {
  const Array x = parameter(zeros({1}));
  check_near(slope(softplus(x), x), {0.5});
  check_near(slope(slope(softplus(x), x), x), {0.25});
  check_near(slope(slope(binary_cross_entropy_with_logits(x, ones({1})), x), x), {0.25});
  check_near(binary_cross_entropy_with_logits(array({20}), ones({1})), {1}, std::exp(-20));
}

TEST_CASE("a power's mixed derivative at the exponent 0 is the base's reciprocal") {
  const Array base = parameter(array({4}));
  const Array exponent = parameter(array({0}));
  check_near(slope(slope(power(base, exponent), base), exponent), {0.25});
}

TEST_CASE("lengths and angles hold where squares leave the type's range") {
  const std::vector<std::pair<DType, double>> sizes{
      {DType::float32, 1e20},  {DType::float32, 1e-30},  {DType::float32, 5e37}, {DType::bfloat16, 0x1p70},
      {DType::float64, 1e200}, {DType::float64, 1e-200}, {DType::float16, 256},  {DType::float16, 0x1p-13}};
  for (const auto& [dtype, unit] : sizes) {
    CAPTURE(dtype, unit);
    const Array x = parameter(astype(array(Doubles{3 * unit, -4 * unit}), dtype));
    check_near(norm(x), {5}, unit);
    check_near(slope(norm(x), x), {0.6, -0.8});
    check_near(normalize(x), {0.6, -0.8});
    check_near(stddev(x), {3.5}, unit);
    check_near(slope(stddev(x), x), {0.5, -0.5});
    if (unit == 5e37) continue;  // the slopes below would be subnormal
    check_near(slope(take(normalize(x), 0), x), {0.128, 0.096}, 1 / unit);
    check_near(slope(arctan2(take(x, 0), take(x, 1)), x), {-0.16, -0.12}, 1 / unit);
  }
}

TEST_CASE("a variance or a mean error holds where its terms overflow") {
  const Array x = parameter(array({3e19, -3e19, 0, 0, 0, 0, 0, 0}));
  check_near(var(x), {2.25}, 1e38);
  check_near(slope(var(x), x), {0.75, -0.75, 0, 0, 0, 0, 0, 0}, 1e19);
  const Array errors = astype(array({400, 0, 0, 0}), DType::float16);
  check_near(mse_loss(errors, zeros_like(errors)), {40000});
}

TEST_CASE("layer norm holds where the variance overflows") {
  for (const auto& [dtype, unit] : {std::pair{DType::float32, 1e20}, {DType::float64, 1e200}}) {
    const Array x = parameter(astype(array(Doubles{-unit, unit, -unit, unit}), dtype));
    const Array y = layer_norm(x, ones({4}), zeros({4}));
    check_near(y, {-1, 1, -1, 1});
    check_near(grad(take(y, 0), {x})[0], {0.5, 0, -0.5, 0}, 1 / unit);
  }
}

TEST_CASE("doubles keep their precision in softmax and in a ranking") {
  check_near(softmax(array(Doubles{-1e30, -1e30})), {0.5, 0.5});
  CHECK(values(in_top_k(array(Doubles{1, 1 + 1e-12, 1, 1 + 1e-12}, {2, 2}), array({0, 1}))) == Floats{0, 1});
}

TEST_CASE("uniform draws stay in their range in every type") {
  seed(1);
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    CAPTURE(dtype);
    CHECK(max(rand({20000}, {dtype})).item<double>() < 1);
    const double far = dtype == DType::float64 ? 0x1p50 : (dtype == DType::float32 ? 1e6 : 64);
    for (const auto& [low, high] : {std::pair{far, far + 1}, {-far - 1, -far}, {0.7, 0.8}, {-1.0, 0.0}}) {
      const Array drawn = uniform(low, high, {20000}, {dtype});
      CHECK(min(drawn).item<double>() >= low);
      CHECK(max(drawn).item<double>() < high);
    }
    CHECK(uniform(2, 2, {}, {dtype}).item<double>() == 2);
  }
  const Array widest = uniform(-3e38, 3e38, {20000}) / 3e38;
  CHECK(std::abs(mean(abs(widest)).item<float>() - 0.5) < 0.02);
}

TEST_CASE("draws of doubles have their precision, and take one place in the sequence") {
  const ArrayOptions wide{DType::float64};
  const Shape shape{20000};
  seed(1);
  for (const Array& drawn : {rand(shape, wide), randn(shape, wide), uniform(1e6, 1e6 + 1, shape, wide),
                             normal(1e6, 1, shape, wide), exponential(1, shape, wide)}) {
    const Doubles all = drawn.to_vector<double>();
    CHECK(std::set(all.begin(), all.end()).size() > all.size() - 3);
    CHECK(mean(drawn == astype(astype(drawn, DType::float32), DType::float64)).item<float>() < 0.01);
  }
  const Floats next = values(rand({9}));
  seed(1);
  for (int i = 0; i < 5; ++i) rand({1});
  CHECK(values(rand({9})) == next);
}

TEST_CASE("large logits are drawn at their rates") {
  seed(1);
  CHECK(std::abs(mean(categorical(full({4000, 2}, 1e9))).item<float>() - 0.5) < 0.04);
}

}  // namespace
}  // namespace sluice::testing::extremes_test
