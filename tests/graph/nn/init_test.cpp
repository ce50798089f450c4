#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::init_test {
namespace {

namespace init = nn::init;

TEST_CASE("each initialiser has its distribution") {
  constexpr double kIn = 32 * 9;
  constexpr double kOut = 128 * 9;
  constexpr double kAverage = (kIn + kOut) / 2;
  struct Case {
    const char* name;
    nn::Initializer make;
    bool is_uniform;
    double variance;
    double mean = 0;
  };
  const std::vector<Case> cases = {
      {"uniform", init::uniform(), true, 0.07 * 0.07 / 3},
      {"shifted", init::uniform(1, 3), true, 1.0 / 3, 2},
      {"normal", init::normal(), false, 1e-4},
      {"xavier", init::xavier(), true, 1 / kAverage},
      {"gaussian xavier", init::xavier({init::Distribution::normal, init::Fan::in, 2}), false, 2 / kIn},
      {"kaiming", init::kaiming(), false, 2 / kIn},
      {"uniform kaiming", init::kaiming({init::Distribution::uniform, init::Fan::out, 1}), true, 1 / kOut},
      {"msra", init::msra(), false, 2 / 1.0625 / kAverage},
  };
  seed(3);
  for (const Case& each : cases) {
    CAPTURE(each.name);
    const Floats drawn = values(each.make({128, 32, 3, 3}));
    double sum = 0;
    double squares = 0;
    double farthest = 0;
    for (const float value : drawn) {
      const double deviations = (value - each.mean) / std::sqrt(each.variance);
      sum += deviations;
      squares += deviations * deviations;
      farthest = std::max(farthest, std::abs(deviations));
    }
    CHECK(std::abs(sum / std::ssize(drawn)) < 0.025);
    CHECK(std::abs((squares / std::ssize(drawn)) - 1) < 0.03);
    CHECK((each.is_uniform ? std::abs(farthest - std::sqrt(3)) < 0.01 : farthest > 3));
  }
}

TEST_CASE("an orthogonal weight has orthogonal rows, or columns") {
  const Shape shape = GENERATE(Shape{5, 2, 2, 3}, Shape{12, 5}, Shape{5, 5});
  const Floats weight = values(init::orthogonal(2)(shape));
  const std::int64_t columns = shape.size() / shape[0];
  const auto at = [&](std::int64_t vector, std::int64_t i) {
    return weight[shape[0] <= columns ? (vector * columns) + i : (i * columns) + vector];
  };
  for (int a = 0; a < 5; ++a) {
    for (int b = 0; b < 5; ++b) {
      double product = 0;
      for (std::int64_t i = 0; i < shape.size() / 5; ++i) product += at(a, i) * at(b, i);
      CHECK(std::abs(product - (a == b ? 4 : 0)) < 1e-5);
    }
  }
}

TEST_CASE("initialize overwrites the weights that are trained, and nothing else") {
  nn::Sequential net(nn::Linear(2, 2), nn::BatchNorm(2), nn::Linear(2, 1));
  net.freeze("2");
  const Floats frozen = values(net.parameters("2.weight")[0].value);
  nn::initialize(net, init::constant(7));
  CHECK(values(net.child("0")(array({1, 2}, {1, 2}))) == Floats{21, 21});
  CHECK(values(net.parameters("1.gamma")[0].value) == Floats{1, 1});
  CHECK(values(net.parameters("2.weight")[0].value) == frozen);

  check_throws([&] { nn::initialize(net, [](const Shape&) { return ones({2}); }); }, {"0.weight", "(2, 2)"});
  check_throws([&] { init::uniform(2, 1); }, {"2 and 1"});
  check_throws([&] { init::xavier({.magnitude = -1}); }, {"magnitude", "-1"});
  CHECK(error_of([] { init::xavier()({3}); }).find("two or more axes, but got (3)") != std::string::npos);
}

}  // namespace
}  // namespace sluice::testing::init_test
