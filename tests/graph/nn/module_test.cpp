// Modules with several inputs or results.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::module_test {
namespace {

struct Gated : nn::Module {
  std::pair<Array, Array> operator()(const Array& x, const Array& gate, Where where = Where::current()) {
    const Call call(*this, x, where);
    const Array twice = weight * 2;  // from the parameter alone
    return {call.output(matmul(call.input(), twice, caller()) * gate), twice};
  }

  Array weight = add_parameter("weight", array({1, 2}, {2, 1}));
};

TEST_CASE("a module with its own operator() joins a graph, and names its caller") {
  Gated gated;
  const Array x = array({1, 1, 0, 3}, {2, 2});
  CHECK(values(gated(x, array({1, 10}, {2, 1})).first) == Floats{6, 120});

  Graph graph;
  const auto [y, twice] = gated(graph.input("x", {2, 2}), ones({}));
  CHECK(twice.is_symbolic());

  check_throws([&] { gated(ones({2, 3}), ones({})); }, {"matmul", "(2, 3)"});
  nn::Module& base = gated;
  check_throws([&] { base(x); }, {"does not take one array"});
}

TEST_CASE("a module with its own operator() runs on its device") {
  Gated far = [] {
    const OnDevice placed(cpu(1));
    return Gated();
  }();
  const Array y = far(ones({1, 2}), ones({})).first;
  CHECK(y.device() == cpu(1));
  CHECK(values(y) == Floats{6});
  CHECK(ones({}).device() != cpu(1));
}

}  // namespace
}  // namespace sluice::testing::module_test
