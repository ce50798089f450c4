#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <thread>

#include "tests/support/arrays.h"
#include "tests/support/networks.h"

namespace sluice::testing::nan_test {
namespace {

using Step = std::function<Array(const Array&)>;
enum class Mode : std::uint8_t { eager, compiled, traced_once };

Mode any_mode() { return GENERATE(Mode::eager, Mode::compiled, Mode::traced_once); }

Step in_mode(const Step& step, Mode mode) {
  return mode == Mode::eager ? step : Step(compile(step, {.trace_once = mode == Mode::traced_once}));
}

/// Returns what NaN detection says about a call, or nothing.
std::string verdict(const Step& step, const Array& x) {
  const DetectNans on;
  return error_of([&] { step(x).wait(); });
}

TEST_CASE("the first operator to make a NaN is named with its line, however the graph is fused") {
  const Step step = in_mode([](const Array& x) { return sum(tanh(sqrt(exp(log(x) + 1) - 9))); }, any_mode());
  const std::string line = here(1);
  CHECK(std::isnan(step(array({-1, 1})).item<float>()));
  CHECK(verdict(step, array({-1, 1})) == "log made a NaN" + line);
  CHECK(verdict(step, array({5, 1})) == "sqrt made a NaN" + line);
  CHECK(verdict(step, array({5, 6})).empty());
  CHECK(std::isnan(step(array({-1, 1})).item<float>()));
}

TEST_CASE("a function is named as it was called, also in place, in a view, and in every type") {
  const Mode mode = any_mode();
  const Array row = full({1, 2}, -INFINITY, {GENERATE(DType::float32, DType::float16, DType::float64)});
  const Step masked = in_mode([](const Array& x) { return softmax(x); }, mode);
  CHECK(verdict(masked, row) == "softmax made a NaN, and one of its operands has an infinity" + here(1));
  const Step in_place = [](const Array& x) {
    const Array y = zeros_like(x);
    Array flat = reshape(y, {2});
    flat /= 0;
    return y;
  };
  CHECK(verdict(in_mode(in_place, mode), row) == "divide made a NaN" + here(3));
}

TEST_CASE("a NaN in the data or in a parameter is said to be so, unless it is masked") {
  const Mode mode = any_mode();
  const Array data = array({1, NAN, 3, 4}, {2, 2});
  Array w = parameter(ones({2, 2}));
  const Step step = in_mode([&](const Array& x) { return matmul(transpose(x), w); }, mode);
  const std::string line = here(1);
  CHECK(verdict(step, data) ==
        "matmul was given a NaN in its float32 (2, 2) operand, which came in with the data, as no watched "
        "operator made it" +
            line);
  CHECK(
      verdict(in_mode([&](const Array& x) { return matmul(where(isnan(x), 0, x), w); }, mode), data).empty());
  w.assign(data);
  CHECK(verdict(step, ones({2, 2})).find("which is a parameter") != std::string::npos);
}

TEST_CASE("a gradient rule is named with the line of its forward call") {
  const Mode mode = any_mode();
  const Array w = parameter(array({0, 0}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1});
  const bool minimizes = GENERATE(false, true);
  const auto backward = [&](const Array& loss) {
    if (minimizes) sgd.minimize(loss);
    return minimizes ? loss : grad(loss, {w})[0];
  };
  const Step zero_by_zero = [&](const Array& x) {
    const Array roots = sqrt(w * x);
    return backward(sum(roots * 0));
  };
  CHECK(verdict(in_mode(zero_by_zero, mode), ones({2})) == "the gradient of sqrt made a NaN" + here(3));

  const Step distance = [&](const Array& x) {
    const Array squares = square(w * x);
    return backward(sqrt(sum(squares)));
  };
  const std::string cause = "the gradient of sqrt made an infinity" + here(2);
  const std::string effect = "the gradient of square made a NaN" + here(4);
  CHECK(verdict(in_mode(distance, mode), ones({2})) == cause + ", from which " + effect);

  const Step hooked = [&](const Array& x) {
    const Array h = w * x;
    register_hook(h, [](const Array& g) { return log(-g); });
    return backward(sum(h));
  };
  CHECK(verdict(in_mode(hooked, mode), ones({2})) == "a gradient hook made a NaN" + here(3));
  CHECK(values(w) == Floats{0, 0});
}

TEST_CASE("a NaN that a later rule masks is no alarm, and is not blamed for another") {
  const Mode mode = any_mode();
  const Array w = parameter(array({-1, 4}));
  const auto gradient = [&](const Array& x, bool is_spoilt) {
    const Array h = is_spoilt ? w + (power(w - 4 * x + 5 * (w < 0), 0.5) * 0) : w;
    return grad(sum(sqrt(where(h > 0, h, 0)) * (h > 0)) + sum(sqrt(relu(h)) * 0), {w})[0];
  };
  const std::string line = here(3);
  const Step right = in_mode([&](const Array& x) { return gradient(x, false); }, mode);
  CHECK(verdict(right, ones({2})).empty());
  CHECK(values(right(ones({2}))) == Floats{0, 0.25});
  CHECK(verdict(in_mode([&](const Array& x) { return gradient(x, true); }, mode), ones({2})) ==
        "the gradient of power made a NaN" + line);
}

TEST_CASE("a second derivative is traced back to the forward call") {
  const Array x = parameter(array({0}));
  const Step second = [&](const Array&) {
    const Array y = power(x, 1.5);
    return grad(sum(square(grad(sum(y), {x}, {.differentiable = true})[0])), {x})[0];
  };
  CHECK(verdict(second, x) == "the gradient of the gradient of power made a NaN" + here(3));
}

TEST_CASE("masks are no alarm, even over NaN") {
  const Array keys = array({1, 2, NAN, NAN}, {1, 2, 2});
  const Array w = parameter(ones({1, 2, 2}));
  const double dropout = GENERATE(0.0, 0.5);  // which takes the decomposition
  const Step step = [&](const Array& k) {
    const Array mask = reshape(arange(4) == 0, {2, 2});
    const Array mixed = attention(w, k, k, {.mask = mask, .dropout = dropout});
    const Array scores = where(arange(2) == 0, mixed + w, -INFINITY);
    return grad(sum(softmax(scores) * w) + cross_entropy(scores(0), zeros({2})), {w})[0];
  };
  CHECK(verdict(in_mode(step, any_mode()), keys).empty());
}

TEST_CASE("an overflow under a loss scale is no alarm, but a singular gradient beside it is") {
  const Mode mode = any_mode();
  const Array w = parameter(array({1, -1, 1, 1}, {2, 2}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1e-4});
  const Step step = in_mode(
      [&](const Array& x) {
        const MixedPrecision half(DType::float16);
        const Array y = matmul(matmul(x, w), w);
        const Array loss = sum(sqrt(square(y)) * 8);
        sgd.minimize(loss);
        return loss;
      },
      mode);
  for (int each = 0; each < 12; ++each) CHECK(verdict(step, array({1, 2, -1, 3}, {2, 2})).empty());
  CHECK(sgd.skipped_steps().item<int>() > 0);
  CHECK(sgd.skipped_steps().item<int>() < 12);
  CHECK(verdict(step, zeros({2, 2})).starts_with("the gradient of sqrt made an infinity" + here(8)));
}

TEST_CASE("a trial step of a line search is no alarm, but its starting point is") {
  Array w = parameter(full({1}, 0.5, {DType::float64}));
  optim::Lbfgs lbfgs({{"w", w}});
  const auto loss = [&] { return sum((100 * w) - log(w)); };  // a first step of length 1 leaves the domain
  const Step step = [&](const Array&) { return lbfgs.minimize(loss); };
  CHECK(verdict(step, w).empty());
  CHECK(std::abs(w.item<double>() - 0.01) < 1e-4);
  w.assign(-1);
  CHECK(verdict(step, w).starts_with("log made a NaN"));
}

TEST_CASE("detection changes no result of a whole network") {
  const Floats expected = train_mixed_network({.steps = 2});
  const DetectNans on;
  CHECK(relative_error(train_mixed_network({.steps = 2}), {expected.begin(), expected.end()}) < 1e-5);
}

TEST_CASE("a graph is watched, and the switch for all threads yields to a scope") {
  const auto verdict_here = [] { return error_of([] { log(array({-1})); }); };
  set_detect_nans(true);
  std::string elsewhere;
  std::thread([&] { elsewhere = verdict_here(); }).join();
  Graph graph;
  const CompiledGraph root = graph.compile({sqrt(graph.input("x", {1}))});
  {
    const DetectNans off(false);
    CHECK(verdict_here().empty());
  }
  set_detect_nans(false);
  CHECK(verdict_here().empty());
  CHECK(elsewhere.starts_with("log made a NaN"));
  CHECK(root({array({4})}).size() == 1);
  CHECK(error_of([&] { root({array({-4})}); }).starts_with("sqrt made a NaN"));
}

TEST_CASE("the environment turns detection on", "[.SLUICE_DETECT_NANS]") {
  CHECK(error_of([] { log(array({-1})); }) == "log made a NaN" + here());
}

}  // namespace
}  // namespace sluice::testing::nan_test
