// What compiling does to a graph, as its dump and its memory plan show.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "ops/core/eager.h"
#include "tests/support/arrays.h"
#include "tests/support/dump.h"

namespace sluice::testing::passes_test {
namespace {

Array images() { return Generator(1).array({2, 16, 8, 8}); }
nn::Conv2d convolution() { return {16, 16, 3, {.padding = 1, .bias = false}}; }

TEST_CASE("steps that nothing needs are dropped, and reshapes need none") {
  const Dump dump([](const Array& x) { return exp(x), tanh(reshape(flatten(x), {-1})); }, ones({2, 3}));
  CHECK(dump.operators(true) == Lines{"tanh"});
}

TEST_CASE("a residual unit fuses into its convolution and batch norm, in both directions") {
  nn::BatchNorm norm(16);
  nn::Conv2d conv = convolution();
  const auto unit = [&](const Array& x) { return x + conv(relu(norm(x))); };
  CHECK(Dump(unit, images()).operators() == Lines{"batch_norm+relu", "conv2d"});
  CHECK(Dump(unit, images(), {.fuse = false}).operators() == Lines{"batch_norm", "relu", "conv2d", "add"});
  const Dump backward([&](const Array& x) { return grad(sum(exp(unit(x))), {x}); }, images());
  CHECK(backward.count("batch_norm_backward+relu") == 1);
  CHECK(backward.count("relu_backward") + backward.count("add") == 0);
  norm.eval();
  CHECK(Dump(unit, images()).count("channel_affine+relu") == 1);
}

TEST_CASE("a sum of gradients fuses into a convolution's") {
  nn::Conv2d conv = convolution();
  const Dump dump([&](const Array& x) { return grad(sum(exp(x + conv(x))), {x}); }, images());
  CHECK(dump.count("conv2d_backward_data") == 1);
  CHECK(dump.count("conv2d_backward_weight") + dump.count("add") == 0);
}

TEST_CASE("nothing is fused that would hide a value, or that broadcasts otherwise than a bias") {
  nn::BatchNorm norm(16);
  nn::Conv2d conv = convolution();
  const auto both = [&](const Array& x) {
    const Array normal = norm(x);
    const Array convolved = conv(x);
    return std::array{normal, relu(normal), convolved + x, convolved};
  };
  const Dump shared(both, images());
  CHECK(shared.count("relu") == 1);
  CHECK(shared.count("add") == 1);
  const Array bias = ones({16, 8, 1});
  CHECK(Dump([&](const Array& x) { return conv(x) + bias; }, images()).operators() == Lines{"conv2d", "add"});
}

TEST_CASE("a bias, a sum and ReLU fuse into the convolution or product before them") {
  nn::Conv2d conv(16, 16, 3, {.padding = 1});
  CHECK(Dump([&](const Array& x) { return relu(conv(x) + x); }, images()).operators() ==
        Lines{"conv2d+relu"});
  nn::Linear dense(4, 4);
  CHECK(Dump([&](const Array& x) { return relu(x + dense(x)); }, ones({2, 4})).operators() ==
        Lines{"matmul+relu"});
}

TEST_CASE("a fused ReLU lets a NaN through") {
  for (const Shape& shape : {Shape{2, 16, 8, 8}, Shape{8, 16, 8, 8}}) {
    nn::Sequential net(nn::Conv2d(16, 16, 3, {.padding = 1}), nn::Relu(), nn::Conv2d(16, 4, 1), nn::Relu(),
                       nn::Flatten(), nn::Linear(256, 3), nn::Relu());
    CHECK(std::isnan(compile([&](const Array& x) { return sum(net(x)); })(full(shape, NAN)).item<float>()));
  }
}

TEST_CASE("batch norm, a sum and ReLU are one step in each direction") {
  nn::BatchNorm norm(16);
  const Dump dump([&](const Array& x) { return grad(sum(exp(relu(norm(x) + x))), {x}); }, images());
  CHECK(dump.count("batch_norm+relu") == 1);
  CHECK(dump.count("batch_norm_backward+relu") == 1);
  CHECK(dump.count("relu") + dump.count("relu_backward") == 0);
}

TEST_CASE("in evaluation, batch norm folds into the weights, and follows them") {
  nn::Sequential net(nn::Conv2d(16, 16, 3, {.padding = 1}), nn::BatchNorm(16), nn::Relu(), convolution(),
                     nn::BatchNorm(16), nn::Flatten(), nn::Linear(1024, 7), nn::BatchNorm(7));
  net.eval();
  const NoGrad off;
  const auto folded = compile([&](const Array& x) { return net(x); });
  for (int round = 0; round < 2; ++round) {
    for (nn::Parameter& each : net.parameters()) each.value += 0.1 * randn(each.value.shape());
    for (nn::Buffer& each : net.buffers()) each.value += rand(each.value.shape());
    CHECK(relative_error(folded(images()), net(images())) < convolution_tolerance());
  }
  CHECK(folded.dump().find("channel_affine") == std::string::npos);
}

TEST_CASE("repeated work is done once, but random draws are all made") {
  const auto twice = [](const Array& x) {
    return matmul(sum(x, {.axes = {0}, .keepdims = true}), x) /
           matmul(sum(x, {.axes = {0}, .keepdims = true}), x);
  };
  CHECK(Dump(twice, ones({3, 3})).count("matmul") == 1);
  CHECK(Dump(twice, ones({3, 3})).count("sum") == 1);
  CHECK(Dump([](const Array& x) { return rand(x.shape()) - rand(x.shape()); }, ones({3})).count("rand") == 2);
  const auto unlike = compile(
      [](const Array& x) { return sum(x, {.axes = {0}}) - sum(x, {.axes = {1}}) + (x * 2) * (x + 2); });
  CHECK(values(unlike(array({1, 2, 3, 4}, {2, 2}))) == Floats{7, 15, 31, 47});
}

TEST_CASE("a graph is drawn for Graphviz, with its names as text") {
  Graph graph;
  const std::string dot = graph.compile({exp(graph.input("a\"]; b\n", {2}))}).dump(DumpFormat::dot);
  CHECK(dot.find(R"(label="the input \"a\\\"]; b\\n\""];)") != std::string::npos);
  CHECK(dot.find("value0 -> step0") != std::string::npos);
  CHECK(dot.find("step0 -> result0") != std::string::npos);
}

TEST_CASE("a drawing calls a module's arrays by their paths") {
  nn::Sequential net;
  net.append("hidden", nn::Linear(2, 3));
  net.append("norm", nn::BatchNorm(3));
  const Array shift = ones({3});
  const auto function = compile([&](const Array& x) { return net(x) + shift; });
  function(ones({4, 2}));
  const std::string dot = function.dump(DumpFormat::dot);
  CHECK(dot.find(R"(label="hidden.weight")") != std::string::npos);
  CHECK(dot.find("label=\"" + net.buffers().at(0).name + "\"") != std::string::npos);
  CHECK(dot.find(R"(label="captured %)") != std::string::npos);
}

TEST_CASE("a memory plan is drawn with a box for each value in the arena") {
  const auto function = compile([](const Array& x) { return -exp(tanh(x)); }, {.fuse = false});
  function(ones({256}));
  const std::string svg = function.dump(DumpFormat::memory_svg);
  CHECK(svg.find("from tanh, 1.0 KiB</title>") != std::string::npos);
  CHECK(svg.find("from exp, 1.0 KiB</title>") != std::string::npos);
  CHECK(svg.find("from negative") == std::string::npos);
  CHECK(svg.find(">tanh</text>") != std::string::npos);
}

TEST_CASE("a write that is fused into an earlier step spares the readers in between") {
  nn::Conv2d conv = convolution();
  const NoGrad off;
  Array total = conv(images());
  const Array before = copy(total);
  const auto function = compile([&](const Array& x) {
    const Array term = conv(x);
    const Array seen = -total;
    total += term;
    return seen;
  });
  CHECK(values(function(images())) == values(-before));
  CHECK(relative_error(total, before * 2) < convolution_tolerance());
}

TEST_CASE("a layout travels through the operators, and is converted once where it must be") {
  const Array x = detail::in_layout(images(), detail::Layout::channels_last, Where::current());
  nn::BatchNorm norm(16);
  CHECK(Dump([&](const Array& y) { return max_pool2d(tanh(norm(y * 2)) + y); }, x).count("copy") == 0);
  CHECK(Dump([](const Array& y) { return std::array{exp(flatten(y)), log(reshape(y, {-1}))}; }, x)
            .operators(true) == Lines{"copy", "fused"});

  nn::Conv2d conv = convolution();
  const auto copies_in = [&](int layers) {
    const auto stack = [&](Array y) {
      for (int i = 0; i < layers; ++i) y = relu(norm(conv(y)));
      return y;
    };
    return Dump(stack, images()).count("copy");
  };
  CHECK(copies_in(4) == copies_in(1));
}

TEST_CASE("updates go straight into the weights, once all the gradients have been checked") {
  nn::Sequential net(nn::Linear(4, 4, {.bias = false}), nn::Linear(4, 4, {.bias = false}),
                     nn::Linear(4, 4, {.bias = false}));
  optim::Sgd sgd(net.parameters());
  const Lines steps =
      Dump([&](const Array& x) { sgd.minimize(sum(square(net(x)))); }, ones({2, 4})).operators(true);
  CHECK(Lines(steps.end() - 6, steps.end()) ==
        Lines{"matmul", "sums_of_squares", "step_gate", "sgd_update", "sgd_update", "sgd_update"});
}

TEST_CASE("a chain of element-wise operators is one step, or unfused runs in one buffer") {
  constexpr std::size_t kBytes = 4096;
  const auto chain = [](const Array& x) { return exp(tanh(square(-x) + 1)); };
  CHECK(Dump(chain, ones({4})).operators() == Lines{"fused"});
  const Dump dump(chain, ones({kBytes / sizeof(float)}), {.fuse = false});
  CHECK(dump.memory().unshared == 4 * kBytes);
  CHECK(dump.memory().arena == kBytes);
}

}  // namespace
}  // namespace sluice::testing::passes_test
