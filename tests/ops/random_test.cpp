#include <sluice/sluice.h>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>

#include "ops/random/philox.h"
#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

constexpr int kDraws = 100000;

/// Kolmogorov and Smirnov's statistic. A true sample passes 1.95 once in a thousand.
double distance_from(Floats sample, double (*distribution)(double)) {
  std::ranges::sort(sample);
  const auto count = static_cast<double>(sample.size());
  double largest = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    largest = std::max(largest, std::abs(distribution(sample[i]) - ((static_cast<double>(i) + 0.5) / count)));
  }
  return largest * std::sqrt(count);
}

/// The correlation of normal values with others `lag` further on, in standard errors.
double correlation(const Floats& a, const Floats& b, std::size_t lag) {
  double total = 0;
  for (std::size_t i = 0; i + lag < a.size(); ++i) total += a[i] * b[i + lag];
  return std::abs(total) / std::sqrt(a.size());
}

TEST_CASE("Philox gives the known answers of its authors' Random123") {
  using Words = std::array<std::uint32_t, 4>;
  CHECK(std::to_array(detail::philox(0, 0, 0).word) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(std::to_array(detail::philox(UINT64_MAX, UINT64_MAX, UINT64_MAX).word) ==
        Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(std::to_array(detail::philox(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e).word) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("a draw is a function of the seed, its number and the place, whatever the device and the workers") {
  constexpr std::uint64_t kSeed = 0xfedcba98'76543210;
  seed(kSeed);
  for (std::uint64_t draw = 0; const int size : {1, 0, 7, 70001}) {
    Floats expected;
    for (int i = 0; i < size; ++i)
      expected.push_back(
          std::ldexp(static_cast<float>(detail::philox(kSeed, i / 4, draw).word[i % 4] >> 8U), -24));
    CHECK(values(rand({size})) == expected);
    ++draw;
  }
  seed(5);
  const Array on_device = randn({70001});
  seed(5);
  CHECK(relative_error(on_device, randn({70001}, cpu())) < 1e-5);
}

TEST_CASE("rand is uniform") {
  seed(1);
  const Floats sample = values(rand({kDraws}));
  CHECK(std::ranges::min(sample) >= 0);
  CHECK(std::ranges::max(sample) < 1);
  CHECK(distance_from(sample, [](double x) { return x; }) < 1.95);
}

TEST_CASE("randn is normal, and independent within a draw, between draws and between seeds") {
  seed(1);
  const Floats first = values(randn({kDraws}));
  const Floats second = values(randn({kDraws}));
  seed(2);
  const Floats reseeded = values(randn({kDraws}));
  CHECK(distance_from(first, [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }) < 1.95);
  CHECK(std::ranges::max(first) > 3.5);
  CHECK(std::ranges::min(first) < -3.5);
  for (std::size_t lag = 0; lag <= 4; ++lag) {
    CHECK(correlation(first, first, lag + 1) < 4);
    CHECK(correlation(first, second, lag) < 4);
    CHECK(correlation(first, reseeded, lag) < 4);
  }
}

TEST_CASE("compiled code makes the draws that eager code would, unused ones included") {
  const auto noise = [] {
    const Array first = rand({9});
    randn({3});
    const Array second = rand({9});
    return first - second + to_device(randn({9}, cpu()), default_device());
  };
  const auto sequence = [](const auto& function) {
    seed(3);
    return std::vector{values(function()), values(rand({2})), values(function()), values(function())};
  };
  const std::vector<Floats> eager = sequence(noise);
  CHECK(eager[0] != eager[2]);
  const auto compiled = compile(noise);
  CHECK(sequence(compiled) == eager);
  CHECK(sequence(compiled) == eager);
}

}  // namespace
}  // namespace sluice::testing
