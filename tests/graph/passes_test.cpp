// What compiling does to a graph, as its dump and its memory plan show.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <sstream>

#include "ops/core/eager.h"
#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

using Lines = std::vector<std::string>;

/// The dump of a function's plan for one argument.
class Dump {
 public:
  template <typename Function>
  Dump(Function function, const Array& x, const CompileOptions& options = {}) {
    const auto compiled = compile(function, options);
    compiled(x);
    text_ = compiled.dump();
    memory_ = compiled.memory_plan();
    UNSCOPED_INFO(text_);
  }

  /// The steps' operators, with "+relu" where one is fused.
  [[nodiscard]] Lines operators(bool with_copies = false) const {
    Lines names;
    std::istringstream lines(text_);
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with('%')) continue;
      const std::size_t start = line.find(" = ") + 3;
      const std::string name = line.substr(start, line.find_first_of("{(", start) - start);
      if (with_copies || name != "copy")
        names.push_back(line.find("relu=1") == std::string::npos ? name : name + "+relu");
    }
    return names;
  }
  [[nodiscard]] std::int64_t count(const std::string& name) const {
    return std::ranges::count(operators(true), name);
  }
  [[nodiscard]] const MemoryPlan& memory() const { return memory_; }

 private:
  std::string text_;
  MemoryPlan memory_;
};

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

TEST_CASE("nothing is fused that would hide a value, or that broadcasts") {
  nn::BatchNorm norm(16);
  nn::Conv2d conv = convolution();
  const auto both = [&](const Array& x) {
    const Array normal = norm(x);
    const Array convolved = conv(x);
    return std::array{normal, relu(normal), (convolved + x) * convolved};
  };
  const Dump shared(both, images());
  CHECK(shared.count("relu") == 1);
  CHECK(shared.count("add") == 1);
  const Array bias = ones({16, 1, 1});
  CHECK(Dump([&](const Array& x) { return conv(x) + bias; }, images()).operators() == Lines{"conv2d", "add"});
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
            .operators(true) == Lines{"copy", "exp", "log"});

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

TEST_CASE("updates go straight into the weights, as soon as their gradients exist") {
  nn::Sequential net(nn::Linear(4, 4, {.bias = false}), nn::Linear(4, 4, {.bias = false}),
                     nn::Linear(4, 4, {.bias = false}));
  optim::Sgd sgd(net.parameters());
  const Lines steps =
      Dump([&](const Array& x) { sgd.minimize(sum(square(net(x)))); }, ones({2, 4})).operators(true);
  CHECK(Lines(steps.end() - 8, steps.end()) ==
        Lines{"matmul", "matmul", "sgd_update", "matmul", "matmul", "sgd_update", "matmul", "sgd_update"});
}

TEST_CASE("a chain of element-wise operators runs in one buffer") {
  constexpr std::size_t kBytes = 4096;
  const Dump dump([](const Array& x) { return exp(tanh(square(-x) + 1)); }, ones({kBytes / sizeof(float)}));
  CHECK(dump.memory().unshared == 4 * kBytes);
  CHECK(dump.memory().arena == kBytes);
}

}  // namespace
}  // namespace sluice::testing
