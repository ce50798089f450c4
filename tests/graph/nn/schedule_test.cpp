#include <sluice/optim/schedule.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/support/mistakes.h"

namespace sluice::testing::schedule_test {
namespace {

void check_rates(const optim::Schedule& schedule, const std::vector<double>& expected) {
  for (std::int64_t step = 0; step < std::ssize(expected); ++step) {
    CAPTURE(step, schedule(step), expected[step]);
    CHECK(std::abs(schedule(step) - expected[step]) < 1e-12);
  }
}

TEST_CASE("each schedule gives its rates, and keeps the last") {
  check_rates(optim::step_decay(8, {3, 1, 3}, 0.5), {8, 4, 4, 1, 1});
  check_rates(optim::cosine_decay(5, 3, 1), {5, 4, 2, 1, 1});
  check_rates(optim::warm_up(4, optim::cosine_decay(4, 2)), {1, 2, 3, 4, 4, 2, 0, 0});
  check_rates(optim::warm_up(0, optim::step_decay(1, {})), {1, 1});
  check_rates(optim::one_cycle(8, 7, {.rise = 4.0 / 7, .first = 0.5, .last = 0}), {4, 5, 7, 8, 6, 2, 0, 0});
  check_rates(optim::one_cycle(4, 6, {.rise = 0.5, .first = 0, .last = 0.25, .linear = true}),
              {0, 2, 4, 3, 2, 1, 1});
  check_rates(optim::one_cycle(4, 1, {.last = 0}), {4, 0});
}

TEST_CASE("a schedule's wrong settings are shown") {
  check_throws([] { optim::cosine_decay(1, 0); }, {"cosine_decay", "at least 1, but is 0"});
  check_throws([] { optim::step_decay(-1, {}); }, {"step_decay", "-1"});
  check_throws([] { optim::warm_up(2, {}); }, {"empty"});
  check_throws([] { optim::one_cycle(1, 10, {.rise = 1.5}); }, {"1.5"});
}

}  // namespace
}  // namespace sluice::testing::schedule_test
