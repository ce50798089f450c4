#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/arrays.h"

namespace sluice::testing::hooks_test {
namespace {

using Step = std::function<Array(const Array&)>;
Step in_mode(const Step& step, bool compiled) { return compiled ? Step(compile(step)) : step; }

TEST_CASE("a hook sees the whole gradient once, and hooks replace it in order until they are removed") {
  const Array w = parameter(array({1, 2}));
  Array seen;
  int calls = 0;
  const Step step = in_mode(
      [&](const Array& x) {
        const Array h = w * x;
        register_hook(h, [&](const Array& g) {
          seen = g;
          ++calls;
        });
        register_hook(h, [](const Array& g) { return g + 1; });
        return grad(sum(square(h)) + sum(h), {w})[0];
      },
      GENERATE(false, true));
  const Array x = array({3, 4});
  CHECK(values(step(x)) == Floats{24, 72});  // (2h + 1 + 1)·x
  CHECK(values(seen) == Floats{7, 17});
  CHECK(calls == 1);

  const HookHandle first = register_hook(w, [](const Array& g) { return g * 2; });
  const HookHandle second = register_hook(w, [](const Array& g) { return g - 1; });
  CHECK(values(step(x)) == Floats{47, 143});
  first.remove();
  first.remove();
  CHECK(values(step(x)) == Floats{23, 71});
  second.remove();
  HookHandle().remove();
  CHECK(values(step(x)) == Floats{24, 72});
}

TEST_CASE("a function that is traced once follows the hooks of its parameters") {
  const Array w = parameter(array({1, 2}));
  const auto step = compile([&](const Array& x) { return grad(sum(w * x), {w})[0]; }, {.trace_once = true});
  const Array x = array({3, 4});
  CHECK(values(step(x)) == Floats{3, 4});
  const HookHandle handle = register_hook(w, [](const Array& g) { return -g; });
  CHECK(values(step(x)) == Floats{-3, -4});
  handle.remove();
  CHECK(values(step(x)) == Floats{3, 4});
}

TEST_CASE("a hook on a view, on one of several results, or from inside a compiled forward pass") {
  const Array w = parameter(array({1, 2, 3, 4}));
  const Step forward = in_mode(
      [&](const Array& x) {
        const std::vector<Array> rows = unstack(reshape(w * x, {2, 2}));
        const Array last = rows[1](1);
        register_hook(rows[0], [](const Array& g) { return g * 10; });
        register_hook(last, [](const Array& g) { return g * 100; });
        return sum(rows[0]) + sum(rows[1]) + last;
      },
      GENERATE(false, true));
  CHECK(values(grad(forward(ones({4})), {w})[0]) == Floats{10, 10, 1, 101});
}

TEST_CASE("what a hook writes or returns is shared with no other gradient") {
  const Array a = parameter(ones({2}));
  const Array b = parameter(ones({2}));
  const Array c = parameter(ones({2}));
  const Array fixed = array({5, 6});
  register_hook(a, [](Array g) { g *= 3; });  // NOLINT(performance-unnecessary-value-param)
  register_hook(c, [&](const Array&) { return Array(fixed); });
  std::vector<Array> gradients = grad(sum(a + b + c), {a, b, c});
  gradients[2] += 1;
  CHECK(values(gradients[0]) == Floats{3, 3});
  CHECK(values(gradients[1]) == Floats{1, 1});
  CHECK(values(fixed) == Floats{5, 6});
}

TEST_CASE("a replaced gradient can be differentiated") {
  const Array x = parameter(array({2}));
  const Array y = x * 1;
  const HookHandle handle = register_hook(y, [](const Array& g) { return square(g); });
  const Array slope = grad(sum(square(y)), {x}, {.differentiable = true})[0];  // (2x)²
  handle.remove();
  CHECK(values(slope) == Floats{16});
  CHECK(values(grad(sum(slope), {x})[0]) == Floats{16});
}

TEST_CASE("in an optimiser's step a hook sees no scale, and reaches arrays that the optimiser lacks") {
  const bool compiled = GENERATE(false, true);
  const DType precision = GENERATE(DType::float32, DType::float16);
  CAPTURE(compiled, precision == DType::float16);
  const Array w = parameter(ones({2, 1}));
  const Array input = parameter(array({2, -0.25}, {1, 2}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1, .momentum = 0, .weight_decay = 0});
  Array by_input;
  Array by_output;
  register_hook(input, [&](const Array& g) { by_input = g; });
  register_hook(w, [](const Array& g) { return clip(g, -1, 1); });
  const Step step = in_mode(
      [&](const Array& factor) {
        const MixedPrecision scope(precision);
        const Array y = matmul(input, w);
        register_hook(y, [&](const Array& g) { by_output = g; });
        sgd.minimize(sum(y) * factor);
        return factor;
      },
      compiled);
  // In float16 the first steps overflow, which the clipping must not hide.
  const std::int64_t overflows = precision == DType::float16 ? 2 : 0;
  for (std::int64_t each = 0; each <= overflows; ++each) step(ones({}));
  CHECK(sgd.skipped_steps().item<std::int64_t>() == overflows);
  CHECK(values(w) == Floats{0, 1.25});
  CHECK(values(by_input) == Floats{1, 1});
  CHECK(values(by_output) == Floats{1});
}

TEST_CASE("a hook on a row-sparse table sees the sum of its lookups, also under NaN detection") {
  const DetectNans detects(GENERATE(false, true));
  nn::Embedding table(3, 1, {.sparse = true});
  Array weight = table.parameters()[0].value;
  weight.assign(0);
  optim::Sgd sgd(table.parameters(), {.learning_rate = 1});
  Array seen;
  register_hook(weight, [&](const Array& g) { return (seen = g) * 10; });
  const Step step = [&](const Array& ids) {
    sgd.minimize(sum(table(ids)));
    return ids;
  };
  in_mode(step, GENERATE(false, true))(astype(array({2, 0, 2}), DType::int64));
  CHECK(values(seen) == Floats{1, 0, 2});
  CHECK(values(weight) == Floats{-10, 0, -20});
}

TEST_CASE("a hook that could never run, or returns another shape, is refused") {
  const Array w = parameter(ones({2, 2}));
  const auto refusal = [](const Array& x) {
    return error_of([&] { register_hook(x, [](const Array&) {}); });
  };
  CHECK(refusal(ones({2})).find("gets no gradient") != std::string::npos);
  CHECK(refusal(Array()).find("undefined") != std::string::npos);
  Array h = w * 2;
  const Array row = h(0);
  h += 1;
  CHECK(refusal(row).find("has been written since") != std::string::npos);
  register_hook(w, [](const Array& g) { return sum(g); });
  CHECK(error_of([&] { grad(sum(w), {w}); }).find("shape (2, 2), but returned float32 ()") !=
        std::string::npos);
}

TEST_CASE("a forward pass that hooks a result also runs under NoGrad") {
  const Array w = parameter(ones({2}));
  int calls = 0;
  const auto forward = [&] {
    const Array hidden = 3 * w;
    register_hook(hidden, [&](const Array& /*gradient*/) { ++calls; });
    return sum(hidden);
  };
  {
    const NoGrad constant;
    CHECK(forward().item<float>() == 6);
  }
  grad(forward(), {w})[0].wait();
  CHECK(calls == 1);
}

}  // namespace
}  // namespace sluice::testing::hooks_test
