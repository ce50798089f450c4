// Sorts and running totals along lines that a GPU gives to CUB, in each type, against the standard library.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>

#include "tests/support/arrays.h"

namespace sluice::testing::long_lines_test {
namespace {

/// Whole numbers of both signs, with many ties.
Array whole_numbers(const Shape& shape, DType dtype) {
  return astype(floor(Generator(7).array(shape) * 50), dtype);
}

TEST_CASE("long rows sort stably, with the two zeros tied and NaN last", "[table]") {
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::int64);
  const Shape shape = GENERATE(Shape{1, 5000}, Shape{5, 129}, Shape{4, 700});
  const bool descending = GENERATE(false, true);
  CAPTURE(dtype, to_string(shape), descending);
  Floats keys = values(whole_numbers(shape, DType::float32));
  for (std::size_t i = 0; i < keys.size() && dtype != DType::int64; i += 31)
    keys[i] = std::array{NAN, -0.0F, INFINITY, -NAN, -INFINITY, 1e-3F}.at(i % 6);

  const std::int64_t length = shape[1];
  std::vector<std::int64_t> expected(keys.size());
  for (std::int64_t first = 0; first < shape.size(); first += length) {
    const auto row = std::span(expected).subspan(first, length);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::stable_sort(row, [&](std::int64_t a, std::int64_t b) {
      const float low = keys[first + (descending ? b : a)];
      const float high = keys[first + (descending ? a : b)];
      return !std::isnan(low) && (std::isnan(high) || low < high);
    });
  }
  const Array x = astype(array(keys, shape), dtype);
  const bool agrees = argsort(x, {.descending = descending}).to_vector<std::int64_t>() == expected;
  CHECK(agrees);
  expected.resize(3);
  std::vector top = topk(x, 3, {.largest = descending}).indices.to_vector<std::int64_t>();
  top.resize(3);
  CHECK(top == expected);
}

TEST_CASE("running totals of long lines, and their gradients, outside deterministic mode", "[table]") {
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::int64);
  const Shape shape = GENERATE(Shape{1, 9000, 1}, Shape{3, 129, 1}, Shape{2, 300, 5});
  CAPTURE(dtype, to_string(shape));
  const Array x = whole_numbers(shape, dtype);
  std::vector forwards = x.to_vector<double>();
  std::vector backwards = forwards;
  const std::int64_t step = shape[2];
  for (std::int64_t i = 0, mirrored = shape.size() - 1; mirrored >= 0; ++i, --mirrored) {
    if (i / step % shape[1] == 0) continue;
    forwards[i] += forwards[i - step];
    backwards[mirrored] += backwards[mirrored + step];
  }

  const Numerics before = numerics();
  set_numerics({.deterministic = false});
  const Array totals = cumsum(x, 1);
  const Array leaf = parameter(astype(x, dtype == DType::int64 ? DType::float32 : dtype));
  const Array gradient = grad(sum(cumsum(leaf, 1) * detach(leaf)), {leaf})[0];
  set_numerics(before);
  const bool agrees = totals.to_vector<double>() == forwards && gradient.to_vector<double>() == backwards;
  CHECK(agrees);
}

}  // namespace
}  // namespace sluice::testing::long_lines_test
