#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "train/optimizers.h"

namespace sluice::training::schedule_test {
namespace {

using Catch::Approx;

TEST_CASE("the rate drops after the steps of so many epochs, with or without a warm-up") {
  for (const int warm : {0, 100}) {
    const optim::Schedule rate =
        make_schedule({.lr_step_epochs = {250, 200}, .warmup_steps = warm}, 390, 390 * 300);
    CHECK(rate(49) == Approx(warm == 0 ? 0.05 : 0.025));
    CHECK(rate(390 * 200 - 1) == 0.05);
    CHECK(rate(390 * 200) == Approx(0.005));
    CHECK(rate(390 * 250 - 1) == Approx(0.005));
    CHECK(rate(390 * 250) == Approx(0.0005));
  }
}

TEST_CASE("a factor of 1 or more, or no steps, keeps the rate") {
  CHECK(make_schedule({.lr_factor = 2, .lr_step_epochs = {1}}, 390, 1)(1'000'000) == 0.05);
  CHECK(make_schedule({.lr_step_epochs = {}}, 390, 1)(1'000'000) == 0.05);
}

TEST_CASE("one cycle peaks after a quarter of the run, and a cosine follows its warm-up") {
  const optim::Schedule cycle = make_schedule({.lr = 0.4, .lr_schedule = "one-cycle"}, 10, 100);
  CHECK(cycle(0) == Approx(0.4 / 25));
  CHECK(cycle(24) == Approx(0.4));
  CHECK(cycle(74) == Approx(0.4 / 3).epsilon(1e-4));
  const optim::Schedule cosine =
      make_schedule({.lr = 0.4, .lr_schedule = "cosine", .warmup_steps = 20}, 10, 100);
  CHECK(cosine(20) == Approx(0.4));
  CHECK(cosine(60) == Approx(0.2));
}

TEST_CASE("a linear schedule would reach 0 one step after the run") {
  const optim::Schedule rate = make_schedule({.lr = 0.4, .lr_schedule = "linear"}, 10, 100);
  CHECK(rate(0) == Approx(0.4));
  CHECK(rate(99) == Approx(0.004));
}

TEST_CASE("every schedule serves a run of one step") {
  for (const char* name : {"step", "cosine", "one-cycle", "linear"}) {
    for (const int warm : {0, 5})
      CHECK(make_schedule({.lr_schedule = name, .warmup_steps = warm}, 1, 1)(0) > 0);
  }
}

}  // namespace
}  // namespace sluice::training::schedule_test
