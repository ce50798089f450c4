// Probes and summaries.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::inspect_test {
namespace {

struct Block : nn::Module {
  nn::Linear& inner = add("inner", nn::Linear(2, 2));
  nn::Relu& relu = add("relu", nn::Relu());
  nn::Tanh& unused = add("unused", nn::Tanh());

  Array forward(const Array& x) override {
    Array y = inner(relu(x));
    y -= 10;
    return relu(y);
  }
};

nn::Sequential network() {
  nn::Sequential net;
  net.append("block", Block());
  net.append("head", nn::Linear(2, 1));
  nn::initialize(net, nn::init::constant(3));
  return net;
}

TEST_CASE("a probe reads a layer's output as it was returned, in both modes") {
  const bool compiled = GENERATE(false, true);
  nn::Sequential net = network();
  std::function<std::vector<Array>(const Array&)> run = [&](const Array& x) {
    nn::Probe probe(net);
    const Array y = net(x);
    CHECK(probe.names() == std::vector<std::string>{"block.relu", "block.inner", "block", "head"});
    const Array inner = probe.at("block.inner");
    return std::vector{y, inner, probe.at("block.relu"), grad(sum(inner), {net.parameters()[0].value})[0]};
  };
  if (compiled) run = compile(run);
  for (const float first : {1.0F, 2.0F}) {
    const std::vector<Array> results = run(array({first, 4}, {1, 2}));
    const float inner = 3 * (first + 4);
    CHECK(values(results[0]) == Floats{6 * (inner - 10)});
    CHECK(values(results[1]) == Floats{inner, inner});
    CHECK(values(results[2]) == Floats{inner - 10, inner - 10});
    CHECK(values(results[3]) == Floats{first, 4, first, 4});
  }
}

TEST_CASE("a probe's value can be a Graph's output") {
  nn::Sequential net = network();
  Graph graph;
  nn::Probe probe(net, {"block"});
  net(graph.input("x", {1, 2}));
  CHECK(values(graph.compile({probe.at("block")})({array({1, 4}, {1, 2})})[0]) == Floats{5, 5});
}

TEST_CASE("a probe says why it has no value") {
  nn::Sequential net = network();
  check_throws([&] { nn::Probe(net, {"block.iner"}); }, {R"("block.iner"; the nearest are "block.inner")"});
  nn::Probe probe(net, {"head"});
  check_throws([&] { (void)probe.at("head"); }, {"returned nothing"});
  check_throws([&] { (void)probe.at("block"); }, {"not among the names"});
  check_throws([&] { (void)probe.at("inner"); }, {R"(the nearest are "block.inner")"});
  compile([&](const Array& x) { return net(x); })(ones({1, 2}));
  const Array compiled = probe.at("head");
  CHECK(relative_error(compiled, net(ones({1, 2}))) < 1e-6);
}

TEST_CASE("a summary lists shapes and counts, and runs nothing") {
  nn::Sequential net(nn::Conv2d(3, 64, 3), nn::BatchNorm(64), nn::GlobalAvgPool2d(), nn::Flatten(),
                     nn::Linear(64, 2), Block());
  net.freeze("0");
  // The input alone would take 12 TB.
  CHECK(nn::summary(net, {1000000, 3, 1002, 1002}) ==
        "Layer     Class            Output                     Parameters\n"
        "0         Conv2d           (1000000, 64, 1000, 1000)       1,792\n"
        "1         BatchNorm        (1000000, 64, 1000, 1000)         128\n"
        "2         GlobalAvgPool2d  (1000000, 64, 1, 1)                 0\n"
        "3         Flatten          (1000000, 64)                       0\n"
        "4         Linear           (1000000, 2)                      130\n"
        "5         Block            (1000000, 2)                        6\n"
        "5.inner   Linear           (1000000, 2)                        6\n"
        "5.relu    Relu             (1000000, 2), 2 calls               0\n"
        "5.unused  Tanh             -                                   0\n"
        "(all)     Sequential       (1000000, 2)                    2,056\n"
        "2,056 parameters, of which 264 are trained; 128 values in buffers\n");
  CHECK(values(net.buffers()[1].value) == Floats(64, 1));
  check_throws([&] { nn::summary(net, {1, 5, 8, 8}); }, {"(1, 5, 8, 8)"});
}

}  // namespace
}  // namespace sluice::testing::inspect_test
