#include <catch2/catch_test_macros.hpp>

#include "tests/support/gpt2_step.h"

namespace sluice::testing {
namespace {

TEST_CASE("a step of GPT-2 124M takes at most 450 launches and 9 GiB") {
  only_count_launches();
  const StepCost cost = gpt2_step_cost();
  CHECK(cost.launches <= 450);
  CHECK(cost.arena <= std::size_t{9} << 30U);
}

}  // namespace
}  // namespace sluice::testing
