// Graphs that are built by hand.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::graph_test {
namespace {

TEST_CASE("a graph takes its inputs in order, and is compiled any number of times") {
  Graph graph;
  const Array a = graph.input("a", {2});
  const Array b = graph.input("b", {2});
  const Array product = a * b;
  CHECK(product.is_symbolic());
  CHECK(product.shape() == Shape{2});
  const std::vector inputs{array({1, 2}, {2}), array({3, 5}, {2})};
  const CompiledGraph forward = graph.compile({product - a, b});
  const CompiledGraph backward = graph.compile(grad(sum(square(product)), {a, b}));
  CHECK(values(forward(inputs)[0]) == Floats{2, 8});
  CHECK(values(forward(inputs)[1]) == Floats{3, 5});
  CHECK(values(backward(inputs)[0]) == Floats{18, 100});
  CHECK(values(backward(inputs)[1]) == Floats{6, 40});
}

TEST_CASE("a compiled graph outlives its graph, and sees its captured arrays' present values") {
  Array scale = full({}, 2);
  const CompiledGraph compiled = [&] {
    Graph graph;
    const Array fixed = scale + 1;
    CHECK_FALSE(fixed.is_symbolic());
    return graph.compile({graph.input("x", {}) * scale * fixed});
  }();
  CHECK(compiled({ones({})})[0].item<float>() == 6);
  scale += 8;
  CHECK(compiled({ones({})})[0].item<float>() == 30);
}

TEST_CASE("a graph writes into captured arrays at each run, and not before") {
  Array total = zeros({});
  Graph graph;
  total += graph.input("x", {});
  const CompiledGraph compiled = graph.compile({});
  CHECK(total.item<float>() == 0);
  compiled({full({}, 2)});
  compiled({full({}, 3)});
  CHECK(total.item<float>() == 5);
}

TEST_CASE("what is computed from a parameter alone must be captured") {
  Array w = parameter(full({}, 3));
  Graph graph;
  const Array x = graph.input("x", {});
  const Array frozen = square(w);
  check_throws([&] { x + frozen; }, {"add:", "capture"});
  const CompiledGraph compiled = graph.compile(grad((x * w) + square(graph.capture(w)), {w}));
  CHECK(compiled({ones({})})[0].item<float>() == 7);
  w += 1;
  CHECK(compiled({ones({})})[0].item<float>() == 9);
}

TEST_CASE("layers and optimisers work in a graph") {
  const auto train = [](bool in_graph) {
    seed(1);
    nn::Sequential net(nn::Conv2d(1, 2, 3), nn::BatchNorm(2), nn::Flatten(), nn::Linear(8, 1));
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.1, .momentum = 0.5});
    const Array x = randn({3, 1, 4, 4});
    Graph graph;
    const auto step = [&](const Array& input) { sgd.minimize(mean(square(net(input)))); };
    if (in_graph) step(graph.input("x", x.shape()));
    const CompiledGraph compiled = graph.compile({});
    for (int i = 0; i < 2; ++i) in_graph ? void(compiled({x})) : step(x);
    net.eval();
    return in_graph ? [&] {
      Graph other;
      return other.compile({net(other.input("x", x.shape()))})({x})[0];
    }()
                    : net(x);
  };
  CHECK(relative_error(train(true), train(false)) < convolution_tolerance());
}

TEST_CASE("mistakes with a graph name their line") {
  Graph graph;
  Graph other;
  const Array x = graph.input("pixels", {2, 3});
  const Array foreign = other.input("y", {2, 3});
  const CompiledGraph compiled = graph.compile({x * 2});
  check_throws([&] { x + zeros({4}); }, {"add:", "(2, 3)", "(4)"});
  check_throws([&] { x + foreign; }, {"add:", "another graph"});
  check_throws([&] { x.wait(); }, {"symbolic"});
  check_throws([&] { graph.input("bad", {-1}); }, {"(-1)"});
  check_throws([&] { (void)graph.compile({foreign}); }, {"another graph"});
  check_throws([&] { (void)graph.compile({Array()}); }, {"is an undefined Array"});
  check_throws([&] { compile([&](const Array& y) { return compiled({y}); })(zeros({2, 3})); },
               {"being recorded"});
  check_throws([&] { compiled({}); }, {"1", "0"});
  check_throws([&] { compiled({zeros({3, 2})}); }, {"pixels", "(2, 3)", "(3, 2)"});
  check_throws([&] { compiled({zeros({2, 3}, {.dtype = DType::int64})}); }, {"pixels", "float32", "int64"});
}

}  // namespace
}  // namespace sluice::testing::graph_test
