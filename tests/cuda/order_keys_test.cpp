// The integers that stand for floats in a maximum or a minimum between GPUs, against the host's rule.
#include <bit>
#include <catch2/catch_template_test_macros.hpp>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "ops/comm/collective.h"
#include "ops/comm/order_keys.h"
#include "tests/cuda/simulated_grid.h"

namespace sluice::detail::cuda::order_keys_test {
namespace {

using Direction = OrderKeys::Direction;

TEMPLATE_TEST_CASE("the extreme of two floats' keys is the key of their extreme", "", float, double) {
  constexpr bool kIsFloat64 = sizeof(TestType) == 8;
  using Int = std::conditional_t<kIsFloat64, std::int64_t, std::int32_t>;
  using Limits = std::numeric_limits<TestType>;
  std::vector<TestType> samples;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  for (const TestType each :
       {TestType{0}, Limits::denorm_min(), Limits::min(), TestType{1}, Limits::max(), Limits::infinity(),
        Limits::quiet_NaN(), std::bit_cast<TestType>(std::bit_cast<Int>(Limits::infinity()) + 1)})
    samples.insert(samples.end(), {each, -each, std::bit_cast<TestType>(static_cast<Int>(random()))});
  std::vector<Int> first;
  std::vector<Int> second;
  std::vector<TestType> first_floats;
  std::vector<TestType> second_floats;
  for (const TestType a : samples) {
    for (const TestType b : samples) {
      first.push_back(std::bit_cast<Int>(first_floats.emplace_back(a)));
      second.push_back(std::bit_cast<Int>(second_floats.emplace_back(b)));
    }
  }
  const std::int64_t count = std::ssize(first);

  for (const Order order : {Order::ascending, Order::descending}) {
    for (const Combine combine : {Combine::max, Combine::min}) {
      SimulatedStream stream(order);
      const auto convert = [&](const std::vector<Int>& from, std::vector<Int>& to, Direction direction) {
        for_each(stream, count, OrderKeys{from.data(), to.data(), kIsFloat64, direction});
      };
      const Direction there = combine == Combine::max ? Direction::for_maximum : Direction::for_minimum;
      constexpr Int kGuard = -5;
      std::vector<Int> keys(count + 1, kGuard);
      std::vector<Int> others = second;
      convert(first, keys, there);
      convert(others, others, there);
      for (std::int64_t i = 0; i < count; ++i)
        keys[i] = combine == Combine::max ? std::max(keys[i], others[i]) : std::min(keys[i], others[i]);
      convert(keys, keys, Direction::back);
      CHECK(keys.back() == kGuard);

      std::vector<TestType> expected = first_floats;
      combine_into(kIsFloat64 ? DType::float64 : DType::float32, combine, expected.data(),
                   second_floats.data(), count);
      for (std::int64_t i = 0; i < count; ++i) {
        CAPTURE(combine, first_floats[i], second_floats[i]);
        CHECK((std::isnan(expected[i]) ? std::isnan(std::bit_cast<TestType>(keys[i]))
                                       : keys[i] == std::bit_cast<Int>(expected[i])));
      }
    }
  }
}

}  // namespace
}  // namespace sluice::detail::cuda::order_keys_test
