// The checking mode's schedules.
#include <set>
#include <vector>

#include "tests/engine/support.h"

namespace sluice::testing::checking_test {
namespace {

/// The order in which two chains of four nodes run, with a wait in the middle for the first chain.
std::vector<int> order_under(std::uint64_t seed) {
  std::vector<int> order;
  Engine engine({.threads = 3, .check_seed = seed});
  const std::vector chains{engine.new_variable(), engine.new_variable()};
  for (int i = 0; i < 8; ++i) {
    engine.push([&order, i] { order.push_back(i); }, {.writes = {chains[i % 2]}, .cheap = i == 0});
    if (i == 3) engine.wait(chains[0]);
  }
  engine.wait_all();
  return order;
}

TEST_CASE("the checking mode runs legal orders, which differ by seed and repeat with it") {
  std::set<std::vector<int>> seen;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const std::vector<int> order = order_under(seed);
    REQUIRE(order.size() == 8);
    std::vector next{0, 1};
    for (const int node : order) REQUIRE(node == std::exchange(next[node % 2], node + 2));
    REQUIRE(order == order_under(seed));
    seen.insert(order);
  }
  CHECK(seen.size() > 15);
}

TEST_CASE("some seed shows a read that was not declared, and none spoils one that was") {
  const auto read_under = [](std::uint64_t seed, bool declares) {
    int source = 0;
    int copy = -1;
    Engine engine({.threads = 2, .check_seed = seed});
    const Variable variable = engine.new_variable();
    engine.push([&] { source = 1; }, {.writes = {variable}});
    engine.push([&] { copy = source; }, {.reads = declares ? VariableList{variable} : VariableList{}});
    engine.wait_all();
    return copy;
  };
  std::set<int> undeclared;
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    CHECK(read_under(seed, true) == 1);
    undeclared.insert(read_under(seed, false));
  }
  CHECK(undeclared == std::set{0, 1});
}

TEST_CASE("nodes that are held back still run for a thread that waits by its own means, or for room") {
  Engine engine({.threads = 2, .max_pending_nodes = 4, .check_seed = 1});
  Gate ran(20);
  int count = 0;
  for (int i = 0; i < 20; ++i) {
    engine.push([&] {
      ++count;
      ran.open();
    });
  }
  ran.wait();
  CHECK(count == 20);
}

}  // namespace
}  // namespace sluice::testing::checking_test
