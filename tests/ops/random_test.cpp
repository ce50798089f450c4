#include <sluice/sluice.h>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>

#include "ops/random/philox.h"
#include "tests/support/arrays.h"

namespace sluice::testing::random_test {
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
  CHECK(relative_error(on_device, randn({70001}, {.device = cpu()})) < 1e-5);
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
    return first - second + to_device(randn({9}, {.device = cpu()}), default_device());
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

TEST_CASE("shifted and transformed draws follow their distributions") {
  seed(5);
  CHECK(distance_from(values(uniform(2, 6, {kDraws})), [](double x) { return (x - 2) / 4; }) < 1.95);
  CHECK(distance_from(values(exponential(3, {kDraws})), [](double x) { return 1 - std::exp(-x / 3); }) <
        1.95);
  CHECK(distance_from(values(normal(1, 2, {kDraws}, {DType::float64})),
                      [](double x) { return std::erfc((1 - x) / 2 / std::numbers::sqrt2) / 2; }) < 1.95);
}

TEST_CASE("discrete draws come at their rates") {
  seed(6);
  const auto check_rates = [](const Array& draws, const Floats& rates) {
    const Floats found = values(mean(one_hot(astype(draws, DType::int64), std::ssize(rates)), {.axes = {0}}));
    for (std::size_t i = 0; i < rates.size(); ++i)
      CHECK(std::abs(found[i] - rates[i]) <= 4 * std::sqrt(rates[i] * (1 - rates[i]) / kDraws));
  };
  check_rates(randint(-2, 3, {kDraws}) + 2, Floats(5, 0.2F));
  check_rates(bernoulli(full({kDraws}, 0.3)), {0.7F, 0.3F});
  const Floats rates{0.1F, 0, 0.6F, 0.3F};
  check_rates(categorical(broadcast_to(log(array(rates, {4})), {kDraws, 4})), rates);
  check_rates(dropout(full({kDraws}, 1.5), 0.25), {0.25F, 0, 0.75F});
}

TEST_CASE("a permutation holds each number once, in no order") {
  seed(7);
  const Array shuffled = permutation(1000);
  CHECK(values(sort(shuffled)) == values(arange(1000)));
  CHECK(sum(shuffled == arange(1000)).item<std::int64_t>() < 7);
}

TEST_CASE("dropout's gradient has its mask, and compiled code draws what eager code does") {
  const Array x = parameter(ones({5, 99}));
  const auto both = [&] {
    const Array y = dropout(x, 0.5);
    return std::vector{y, grad(sum(y), {x})[0]};
  };
  seed(8);
  const std::vector<Array> eager = both();
  seed(8);
  const std::vector<Array> compiled = compile(both)();
  for (const Array& other : {eager[1], compiled[0], compiled[1]}) CHECK(values(other) == values(eager[0]));
  CHECK(values(dropout(x, 1)) == Floats(x.size(), 0));
}

TEST_CASE("naming a device keeps integers whole, and draws take any type of float") {
  const IntegerOptions here{.device = default_device()};
  CHECK(randint(100'000'001, 100'000'002, {}, here).item<std::int64_t>() == 100'000'001);
  CHECK(arange(3, here).dtype() == DType::int64);
  CHECK(permutation(3, {.dtype = DType::int32}).dtype() == DType::int32);
  seed(1);
  const Array narrow = randn({5});
  seed(1);
  const Array wide = randn({5}, {.dtype = DType::float64});
  CHECK(wide.dtype() == DType::float64);
  CHECK(relative_error(wide, narrow) < 1e-5);
  CHECK_THROWS_AS(rand({5}, {.dtype = DType::int32}), Error);
}

}  // namespace
TEST_CASE("a draw like an array is the draw of its shape and type") {
  const Array like = zeros({3, 5}, {DType::float64});
  seed(3);
  const std::array first{rand_like(like), randn_like(like)};
  seed(3);
  CHECK(first[0].to_vector<double>() == rand({3, 5}, {DType::float64}).to_vector<double>());
  CHECK(first[1].to_vector<double>() == randn({3, 5}, {DType::float64}).to_vector<double>());
}

}  // namespace sluice::testing::random_test
