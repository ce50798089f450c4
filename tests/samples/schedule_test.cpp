#include "training/schedule.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

namespace sluice::training {
namespace {

using Catch::Approx;

TEST_CASE("the rate drops once the updates exceed a step's epochs of whole batches") {
  const Schedule schedule = step_schedule({}, 50000);
  CHECK(schedule.rate(1) == 0.05);
  CHECK(schedule.rate(390 * 200) == 0.05);
  CHECK(schedule.rate(390 * 200 + 1) == Approx(0.005));
  CHECK(schedule.rate(390 * 250) == Approx(0.005));
  CHECK(schedule.rate(390 * 250 + 1) == Approx(0.0005));
}

TEST_CASE("a factor of 1 or more, or no steps, keeps the rate") {
  CHECK(step_schedule({.lr_factor = 2}, 50000).rate(1'000'000) == 0.05);
  CHECK(step_schedule({.lr_step_epochs = {}}, 50000).rate(1'000'000) == 0.05);
}

TEST_CASE("fewer examples than a batch still make an epoch") {
  const Schedule schedule = step_schedule({.lr_step_epochs = {3}}, 10);
  CHECK(schedule.rate(3) == 0.05);
  CHECK(schedule.rate(4) == Approx(0.005));
}

TEST_CASE("one cycle rises for a quarter of the run, then falls, and wastes no update") {
  const Schedule schedule = one_cycle_schedule(0.4, 100);
  CHECK(schedule.rate(1) == Approx(0.4 / 25));
  CHECK(schedule.rate(25) == Approx(0.4));
  CHECK(schedule.rate(63) == Approx(0.2));
  CHECK(schedule.rate(100) == Approx(0.4 / 76));
  CHECK(one_cycle_schedule(0.4, 1).rate(1) == 0.4);
}

}  // namespace
}  // namespace sluice::training
