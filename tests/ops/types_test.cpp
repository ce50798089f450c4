// Element types: promotion, conversion, exactness, and making and reading arrays of each.
#include <sluice/sluice.h>

#include <array>
#include <catch2/catch_template_test_macros.hpp>
#include <cmath>
#include <limits>
#include <sstream>

#include "tests/support/mistakes.h"

namespace sluice::testing::types_test {
namespace {

using enum DType;
using Integers = std::vector<std::int64_t>;
using Doubles = std::vector<double>;

Array of(const Integers& numbers, DType dtype = int64) {
  return astype(array(numbers, {std::ssize(numbers)}), dtype);
}
Integers integers(const Array& x) { return x.to_vector<std::int64_t>(); }

std::string printed(const Array& x) { return (std::ostringstream() << x).str(); }

TEMPLATE_TEST_CASE("values go in and come out unchanged", "", float, double, std::int32_t, std::int64_t,
                   std::uint8_t, bool) {
  using Limits = std::numeric_limits<TestType>;
  const std::array<TestType, 3> given{Limits::max(), 0, Limits::lowest()};
  const Array x = array(given, {3});
  CHECK(x.dtype() == dtype_of<TestType>);
  CHECK(x.to_vector<TestType>() == std::vector<TestType>(given.begin(), given.end()));
  std::array<TestType, 3> read{};
  flip(flip(x, 0), 0).copy_to(std::span(read));
  CHECK(read == given);
  CHECK(max(x).item<TestType>() == Limits::max());
  CHECK(min(x).item<TestType>() == Limits::lowest());
  check_throws([&] { x.copy_to(std::span(read).first(2)); }, {"copy_to:", "2", "(3)"});
}

TEST_CASE("two arrays promote as in PyTorch") {
  constexpr std::array kTypes{boolean, uint8, int32, int64, float16, bfloat16, float32, float64};
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    for (std::size_t j = 0; j < kTypes.size(); ++j) {
      const bool both_halves = i != j && size_of(kTypes.at(i)) == 2 && size_of(kTypes.at(j)) == 2;
      const Array product = ones({}, {kTypes.at(i)}) * ones({2}, {kTypes.at(j)});
      CHECK(product.dtype() == (both_halves ? float32 : kTypes.at(std::max(i, j))));
      CHECK(integers(product) == Integers{1, 1});
    }
  }
}

TEST_CASE("a number takes its array's type unless it is of a higher kind") {
  CHECK((of({1}, uint8) + 1).dtype() == uint8);
  CHECK((of({1}, boolean) + 1).dtype() == int64);
  CHECK((of({1}, int32) * 0.5).dtype() == float32);
  CHECK((of({1}, float16) * 0.5).dtype() == float16);
  CHECK((of({1}) / 2).item<float>() == 0.5);
  CHECK((of({1}, float64) * 0.1).item<double>() == 0.1);
  CHECK((full({}, 0.1) == 0.1).item<bool>());
  CHECK((full({}, 0.1, {float16}) == 0.1).item<bool>());
}

TEST_CASE("integers are exact beyond a double's digits, and wrap around") {
  constexpr std::int64_t kLarge = (std::int64_t{1} << 62U) + 1;
  CHECK(integers(of({2}) + kLarge) == Integers{kLarge + 2});
  CHECK(integers(sum(of({kLarge, 2}))) == Integers{kLarge + 2});
  CHECK(integers(cumsum(of({kLarge, 2}), 0)) == Integers{kLarge, kLarge + 2});
  CHECK(integers(argsort(of({kLarge, kLarge - 1}))) == Integers{1, 0});
  CHECK(integers(of({kLarge}) * 4) == Integers{4});
  CHECK(integers(of({250}, uint8) + 10) == Integers{4});
  CHECK(integers(floor_divide(of({7, INT64_MIN, -7}), of({0, -1, 2}))) == Integers{0, INT64_MIN, -4});
  CHECK(values(floor_divide(array({-1, 1, 0}), INFINITY)) == Floats{-1, 0, 0});
  CHECK(integers(remainder(of({7, INT64_MIN, -7}), of({0, -1, 2}))) == Integers{0, 0, 1});
  CHECK(integers(power(of({3, 2, -1}), of({39, -1, -3}))) == Integers{4052555153018976267, 0, -1});
}

TEST_CASE("floats are clamped into each type of integer") {
  const Array x = array({-1e30F, -1.9F, std::nanf(""), 254.9F, 1e30F}, {5});
  CHECK(integers(astype(x, uint8)) == Integers{0, 0, 0, 254, 255});
  CHECK(integers(astype(x, int32)) == Integers{INT32_MIN, -1, 0, 254, INT32_MAX});
  CHECK(integers(astype(x, boolean)) == Integers(5, 1));
}

TEST_CASE("float64 keeps its digits through operators and gradients") {
  const Array x = parameter(array(Doubles{1 + 1e-12, 2}, {1, 2}));
  const Array y = sum(matmul(transpose(x), x));
  CHECK(std::abs(y.item<double>() - 9 - 6e-12) < 1e-14);
  CHECK(std::abs(grad(y, {x})[0].to_vector<double>()[1] - 6 - 2e-12) < 1e-14);
  const MixedPrecision halves(float16);
  CHECK(linear(x, x).dtype() == float64);
}

TEST_CASE("a write in place keeps its target's type") {
  Array counts = of({1, 2}, int32);
  counts += of({1, 1});
  CHECK(counts.dtype() == int32);
  CHECK(integers(counts) == Integers{2, 3});
  check_throws([&] { counts *= 0.5; }, {"multiply:", "float32", "int32"});
  check_throws([&] { counts /= 2; }, {"divide:", "float32", "int32"});
}

TEST_CASE("ranges and constants") {
  CHECK(integers(arange(4)) == Integers{0, 1, 2, 3});
  CHECK(arange(4).dtype() == int64);
  CHECK(arange(-1).shape() == Shape{0});
  CHECK(values(arange(1, -0.1, -0.5)) == Floats{1, 0.5, 0});
  CHECK(values(linspace(-1, 1, 5)) == Floats{-1, -0.5, 0, 0.5, 1});
  CHECK(values(linspace(3, 9, 1)) == Floats{3});
  CHECK(values(eye(2)) == Floats{1, 0, 0, 1});
  const Array bytes = of({7, 9}, uint8);
  CHECK(integers(concatenate({zeros_like(bytes), ones_like(bytes), full_like(bytes, 255)})) ==
        Integers{0, 0, 1, 1, 255, 255});
  check_throws([&] { full_like(bytes, 256); }, {"full_like:", "uint8", "256"});
  check_throws([&] { arange(0, 1, 0); }, {"arange:", "steps of 0"});
}

TEST_CASE("booleans print as words, and bytes as numbers") {
  CHECK(printed(of({1, 0}, boolean)) == "[true, false]");
  CHECK(printed(of({200}, uint8)) == "[200]");
}

TEST_CASE("an array may have more than 2^31 elements", "[large]") {
  constexpr std::int64_t kSize = (std::int64_t{1} << 31U) + 5;
  Array x = zeros({kSize}, {uint8});
  assign_slice(x, {{-2}}, of({3, 4}));
  CHECK(argmax(x, 0).item<std::int64_t>() == kSize - 1);
  CHECK(sum(x).item<std::int64_t>() == 7);
  CHECK(integers(take(x, of({kSize - 2, 0}))) == Integers{3, 0});
  CHECK(printed(x) == "[0, 0, 0, ..., 0, 3, 4]");
  x = {};
  wait_all();
  trim_memory();
}

}  // namespace
}  // namespace sluice::testing::types_test
