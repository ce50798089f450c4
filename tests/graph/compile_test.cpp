// What `compile` promises: a call does what the eager function would.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <stdexcept>

#include "ops/core/eager.h"
#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::compile_test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;

/// Repeats the test with and without merged nodes.
CompileOptions either_way() { return {.merge_nodes = GENERATE(true, false)}; }

TEST_CASE("a compiled function returns nothing, an array, or a collection of them") {
  const Array one = ones({});
  Array total = zeros({});
  compile([&](const Array& x) { total += x; })(one);
  compile([] {})();
  CHECK(total.item<float>() == 1);
  const auto [a, b] = compile([](const Array& x) { return std::pair{x + 1, x + 2}; })(one);
  const auto [c, d] = compile([](const Array& x, const Array& y) { return std::tuple{x - y, x * y}; })(a, b);
  const auto [e] = compile([](const Array& x) { return std::array{-x}; })(d);
  CHECK(c.item<float>() == -1);
  CHECK(e.item<float>() == -6);
  CHECK(compile([](const Array& x) { return std::vector(3, x); })(one).size() == 3);
}

TEST_CASE("a compiled function takes vectors of arrays, and numbers") {
  const auto weigh = compile(
      [](const std::vector<Array>& terms, double scale, bool negates) {
        Array total = zeros({});
        for (const Array& term : terms) total = total + (scale * term);
        return negates ? -total : total;
      },
      {.trace_once = GENERATE(false, true)});
  const Array one = ones({});
  const Array two = full({}, 2);
  CHECK(weigh({one, two}, 2, false).item<float>() == 6);
  CHECK(weigh({two, two}, 2, false).item<float>() == 8);
  CHECK(weigh({one, two}, 3, false).item<float>() == 9);
  CHECK(weigh({one, two}, 3, true).item<float>() == -9);
  CHECK(weigh({one, two, two}, 3, true).item<float>() == -15);
  CHECK(weigh({}, 3, false).item<float>() == 0);
}

TEST_CASE("a composite stays whole where the device has a kernel for it and no gradient is needed") {
  Generator generator(1);
  const Array x = generator.array({5, 24});
  const Array gamma = parameter(generator.array({24}));
  const Array beta = generator.array({24});
  const auto function = compile([&](const Array& in) { return layer_norm(in, gamma, beta); });
  const Array centred = x - mean(x, {.axes = {1}, .keepdims = true});
  const Array expected = (centred / sqrt(var(x, {.axes = {1}, .keepdims = true}) + 1e-5) * gamma) + beta;
  CHECK(relative_error(grad(sum(function(x)), {gamma})[0], grad(sum(expected), {gamma})[0]) < 1e-5);
  const NoGrad no_grad;
  CHECK(relative_error(function(x), expected) < 1e-5);
  if (!default_device().is_gpu())
    CHECK_THAT(function.dump(), ContainsSubstring("layer_norm") && !ContainsSubstring("multiply"));
}

TEST_CASE("operators on captured arrays run at every call, on the values of that time") {
  Array w = full({}, 2);
  Array calls = zeros({});
  const auto function = compile(
      [&] {
        calls += 1;
        return square(w) + calls;
      },
      either_way());
  const Array first = function();
  w += 1;
  const Array second = function();
  calls.assign(full({}, 100));
  CHECK(function().item<float>() == 110);
  CHECK(second.item<float>() == 11);
  CHECK(first.item<float>() == 5);
  CHECK(function.plans_made() == 1);
}

TEST_CASE("a write comes after the readers of the old value, and reaches arguments and views") {
  Array a = array({1, 2}, {2});
  Array b = array({10, 20}, {2});
  const Array view = reshape(a, {2, 1});
  const auto swap_and_add = compile(
      [&](Array x) {
        const Array old = copy(a);
        a.assign(b);
        b.assign(old);
        x += sum(view);
        return old * 2;
      },
      either_way());
  const Array x = zeros({});
  CHECK(values(swap_and_add(x)) == Floats{2, 4});
  CHECK(values(swap_and_add(x)) == Floats{20, 40});
  CHECK(values(swap_and_add(x)) == Floats{2, 4});
  CHECK(values(view) == Floats{10, 20});
  CHECK(values(b) == Floats{1, 2});
  CHECK(x.item<float>() == 63);
}

TEST_CASE("arguments may share storage with each other or with a captured array") {
  const Array captured = ones({2});
  const Array a = ones({2});
  CHECK(values(compile([&](const Array& x, const Array& y) { return x + y + captured; })(
            captured, captured)) == Floats{3, 3});
  const auto function = compile([&](Array x, const Array& y) { return (x += 1) + y + captured; });
  CHECK(values(function(a, a)) == Floats{5, 5});
  CHECK(values(function(captured, a)) == Floats{6, 6});
}

TEST_CASE("results are aliases just where they are in eager code") {
  Array state = zeros({2});
  const auto function = compile(
      [&](const Array& x) {
        state += 1;
        const Array y = x * 2;
        return std::array{state, x, y, y, reshape(y, {1, 2}), array({7, 8}, {2})};
      },
      either_way());
  Array x = ones({2});
  auto first = function(x);
  x += 1;
  first[2] += 100;
  first[5] += 100;
  const auto second = function(x);
  CHECK(values(first[0]) == Floats{2, 2});
  CHECK(values(first[1]) == Floats{2, 2});
  for (const int same : {2, 3, 4}) CHECK(values(first[same]) == Floats{102, 102});
  CHECK(first[4].shape() == Shape{1, 2});
  CHECK(values(second[0]) == Floats{2, 2});
  CHECK(values(second[3]) == Floats{4, 4});
  CHECK(values(second[4]) == Floats{4, 4});
  CHECK(values(second[5]) == Floats{7, 8});
}

TEST_CASE("an array made inside starts afresh at every call") {
  const auto function = compile([] {
    Array listed = array({1, 2}, {2});
    Array filled = ones({2});
    return (listed += 1) * (filled *= 3);
  });
  CHECK(values(function()) == Floats{6, 9});
  CHECK(values(function()) == Floats{6, 9});
}

TEST_CASE("a plan is made for each shape, type and mode, and copies share them") {
  nn::BatchNorm norm(1, {.momentum = 1, .epsilon = 0});
  const auto function = compile([&](const Array& x) { return norm(astype(x, DType::float32)); });
  const Array x = array({2, 4}, {2, 1});
  for (int round = 0; round < 2; ++round) {
    norm.train();
    CHECK(values(function(x)) == Floats{-1, 1});
    CHECK(values(function(x * 2)) == Floats{-1, 1});
    CHECK(function(reshape(x, {1, 1, 2})).shape() == Shape{1, 1, 2});
    CHECK(values(function(astype(x, DType::int64))) == Floats{-1, 1});
    norm.eval();
    CHECK(values(decltype(function)(function)(x)) == Floats{2, 4});
    const NoGrad off;
    CHECK(values(function(x)) == Floats{2, 4});
    CHECK(function.plans_made() == 4);
  }
}

TEST_CASE("an argument may come in any layout, and is written in its own") {
  const auto function = compile([](Array x) { return sum(x += 1, {.axes = {1}}); }, either_way());
  const Array plain = Generator(1).array({2, 16, 3, 3});
  for (const auto layout :
       {detail::Layout::row_major, detail::Layout::blocked8, detail::Layout::channels_last}) {
    const Array x = detail::in_layout(copy(plain), layout, Where::current());
    CHECK(relative_error(function(x), sum(plain + 1, {.axes = {1}})) < 1e-6);
    CHECK(values(x) == values(plain + 1));
  }
}

TEST_CASE("compiled functions nest") {
  Array calls = zeros({});
  nn::BatchNorm norm(1, {.momentum = 1, .epsilon = 0});
  const auto inner = compile([&](const Array& x) {
    calls += 1;
    return norm(x);
  });
  const auto outer = compile([&](const Array& x) { return inner(inner(x) * 3); });
  const Array x = array({2, 4}, {2, 1});
  inner(x);
  CHECK(values(outer(x)) == Floats{-1, 1});
  norm.eval();
  CHECK(values(outer(x)) == Floats{6, 12});
  CHECK(calls.item<float>() == 5);
}

TEST_CASE("an array that a compiled function overwrote no longer passes its old gradient") {
  const Array w = parameter(full({}, 3));
  Array y = w * 2;
  const Array view = reshape(y, {1});
  compile([](Array x) { x.assign(ones({})); })(y);
  CHECK(grad(y * w, {w})[0].item<float>() == 1);
  CHECK(grad(view * w, {w})[0].item<float>() == 1);

  Array total = zeros({});
  const auto reset = compile([&] { total.assign(zeros({})); });
  reset();
  total += w;
  reset();
  check_throws([&] { grad(total, {w}); }, {"does not depend"});
}

TEST_CASE("one function may use several devices") {
  if (!default_device().is_gpu()) SKIP("it needs a GPU");
  const Device other = gpu(gpu_count() - 1);
  Array on_host = zeros({50000}, {.device = cpu()});
  const auto function = compile(
      [&](const Array& x) {
        on_host += to_device(x * 2, cpu());
        return to_device(to_device(on_host, other) + 1, x.device()) + x;
      },
      either_way());
  std::vector<Array> results;
  for (int i = 0; i < 20; ++i) results.push_back(function(ones({50000})));
  for (int i = 0; i < 20; ++i) CHECK(values(results[i]) == Floats(50000, static_cast<float>((2 * i) + 4)));
}

TEST_CASE("mistakes in a compiled function name their line, and leave it usable") {
  const Array x = ones({2, 3});
  check_throws([&] { compile([](const Array& a) { return matmul(a, a); })(x); }, {"matmul:", "(2, 3)"});
  check_throws([&] { compile([](const Array& a) { a.wait(); })(x); }, {"cannot be read"});
  check_throws([&] { compile([&] { (void)sum(x).item<float>(); })(); }, {"cannot be read"});
  check_throws([&] { compile([] { return Array(); })(); }, {"is an undefined Array"});
  check_throws([&] { compile([](const Array& a) { return a; })(Array()); }, {"is an undefined Array"});
  check_throws([&] { (void)compile([] {}).dump(); }, {"call"});
  check_throws([&] { compile([&] { return parameter(x); })(); }, {"parameter:", "outside"});
  CHECK_THAT(error_of([] { compile([] { seed(1); })(); }), ContainsSubstring("seed"));

  Array total = zeros({});
  bool fails = true;
  const auto function = compile([&] {
    total = total + 1;
    if (fails) throw std::runtime_error("not yet");
  });
  CHECK_THROWS_AS(function(), std::runtime_error);
  fails = false;
  function();
  CHECK(total.item<float>() == 2);
}

TEST_CASE("a failure in a run names the operator's line, and the next run works") {
  const auto loss_of = [](const Array& labels) { return cross_entropy(zeros({1, 3}), labels); };
  const std::string line = here(1);
  const auto function = compile(loss_of, either_way());
  const Array bad = function(array({5}, {1}));
  CHECK_THAT(error_of([&] { bad.wait(); }), ContainsSubstring("cross_entropy of (1, 3) and (1)") &&
                                                ContainsSubstring("label 5") && EndsWith(line));
  const Array labels = array({2}, {1});
  CHECK(values(function(labels)) == values(loss_of(labels)));
  CHECK_NOTHROW(wait_all());
}

}  // namespace
}  // namespace sluice::testing::compile_test
