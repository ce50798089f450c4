// What `grad` promises beyond the operators' own rules, which the table of operators checks.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "ops/core/apply.h"
#include "ops/normalization/batch_norm.h"
#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::autograd_test {
namespace {

using Arrays = std::vector<Array>;
using Catch::Matchers::ContainsSubstring;

/// Repeats the test that makes it: eager, then compiled.
class Mode {
 public:
  Mode() : compiled_(GENERATE(false, true)) { UNSCOPED_INFO("compiled: " << compiled_); }

  std::vector<Floats> run(const std::function<Arrays()>& body) const {
    std::vector<Floats> results;
    for (const Array& result : compiled_ ? compile(body)() : body()) results.push_back(values(result));
    return results;
  }

 private:
  bool compiled_;
};
using Results = std::vector<Floats>;

TEST_CASE("gradients add up over paths, reach inner values, and are zero where nothing flows") {
  const Array w = parameter(array({1, 2}, {2}));
  const Array unused = parameter(ones({3}));
  CHECK(Mode().run([&] {
    const Array inner = w * 3;
    const Array loss = sum(square(inner) + inner + w);
    return grad(loss, {w, inner, unused, w, loss});
  }) == Results{{22, 40}, {7, 13}, {0, 0, 0}, {22, 40}, {1}});
}

TEST_CASE("an output of any shape with one element can be differentiated") {
  const Array w = parameter(full({1, 1}, 3));
  const Mode mode;
  CHECK(mode.run([&] { return grad(square(w), {w}); }) == Results{{6}});
  CHECK(mode.run([&] { return grad(w, {w}); }) == Results{{1}});
}

TEST_CASE("each gradient is an array of its own") {
  const Array a = parameter(ones({2}));
  const Array b = parameter(ones({2}));
  const Array c = parameter(ones({1, 2}));
  CHECK(Mode().run([&] {
    Arrays slopes = grad(sum(a + b + reshape(c, {2})), {a, b, c});
    slopes[0] *= 2;
    slopes[1] *= 3;
    return slopes;
  }) == Results{{2, 2}, {3, 3}, {1, 1}});
}

TEST_CASE("a parameter holds a copy, and writes into it are not differentiated") {
  Array initial = full({1}, 2);
  Array w = parameter(initial);
  initial += 5;
  CHECK(Mode().run([&] {
    w *= w;
    return Arrays{w, grad(square(w), {w})[0]};
  }) == Results{{4}, {8}});
}

TEST_CASE("detach and NoGrad stop the flow") {
  const Array w = parameter(full({}, 3));
  CHECK(Mode().run([&] {
    const Array constant = [&] {
      const NoGrad outer;
      {
        const NoGrad inner;
      }
      return w * 1;
    }();
    return Arrays{grad(w * detach(w), {w})[0], grad(w * constant, {w})[0], grad(w * w, {w})[0]};
  }) == Results{{3}, {3}, {6}});
}

TEST_CASE("detach shares storage") {
  const Array w = parameter(full({}, 3));
  Mode().run([&] {
    Array same = detach(w);
    same += 1;
    return Arrays{};
  });
  CHECK(w.item<float>() == 4);
}

TEST_CASE("gradients are constants, unless they are to be differentiated") {
  const Array w = parameter(full({}, 2));
  CHECK(Mode().run([&] {
    const auto quartic = [&] { return square(square(w)); };
    const Array first = grad(quartic(), {w}, {.differentiable = true})[0];
    const Array second = grad(first, {w}, {.differentiable = true})[0];
    return Arrays{first, second, grad(second, {w})[0], grad(w * grad(quartic(), {w})[0], {w})[0]};
  }) == Results{{32}, {48}, {48}, {32}});
}

TEST_CASE("saved values serve one grad, unless the tape is kept") {
  const Array w = parameter(full({}, 3));
  const Array y = square(w);
  CHECK(grad(y, {w}, {.keep_tape = true})[0].item<float>() == 6);
  CHECK(grad(y, {w})[0].item<float>() == 6);
  check_throws([&] { grad(y, {w}); }, {"square", "keep_tape"});
}

TEST_CASE("the tape holds memory only while it can be used") {
  constexpr std::size_t kBytes = 1 << 20;
  const Array w = parameter(ones({kBytes / sizeof(float)}));
  const auto arrays_in_use = [] {
    wait_all();
    return memory_usage(default_device()).in_use / kBytes;
  };
  const std::size_t before = arrays_in_use();
  const auto loss_of = [&] { return sum(tanh(tanh(tanh(w)))); };
  Array loss = loss_of();
  CHECK(arrays_in_use() == before + 3);
  grad(loss, {w});
  CHECK(arrays_in_use() == before);
  loss = grad(loss_of(), {w}, {.differentiable = true})[0];
  loss = Array();
  CHECK(arrays_in_use() == before);
  const NoGrad off;
  loss = loss_of();
  CHECK(arrays_in_use() == before);
}

TEST_CASE("writes in place are differentiated") {
  const Array w = parameter(array({1, 2}, {2}));
  CHECK(Mode().run([&] {
    Array total = zeros({2});
    total += w;
    total *= w;
    Array replaced = w * 100;
    replaced.assign(sum(w));
    Array cleared = w * 1000;
    cleared.assign(ones({}));
    return grad(sum(total + replaced + cleared), {w});
  }) == Results{{4, 6}});
}

TEST_CASE("a saved value that was overwritten is an error") {
  Array w = parameter(ones({2}));
  Array data = ones({2});
  const Mode mode;
  const auto error_after = [&](const std::function<void(Array&)>& write) {
    return error_of([&] {
      mode.run([&] {
        Array y = exp(w * data);
        const Array loss = sum(y + square(w));
        write(y);
        return grad(loss, {w});
      });
    });
  };
  const auto is_about = [](const std::string& name) {
    return Catch::Matchers::Matches(".*" + name + ".*overwritten in place.*");
  };
  CHECK(error_after([](Array&) {}).empty());
  CHECK_THAT(error_after([](Array& y) { y += 1; }), is_about("exp"));
  CHECK_THAT(error_after([&](Array&) { w -= 1; }), is_about("square"));
  const auto overwrite = [](Array view) { view.assign(ones({})); };
  CHECK_THAT(error_after([&](Array&) { overwrite(reshape(data, {2, 1})); }), is_about("multiply"));
  CHECK_THAT(error_after([&](Array&) { overwrite(detach(w)); }), is_about("square"));
}

TEST_CASE("a saved value that a compiled step overwrote is an error") {
  Array w = parameter(ones({}));
  const auto step = compile([&] { w += 1; });
  step();
  const Array loss = square(w);
  step();
  check_throws([&] { grad(loss, {w}); }, {"square", "in place"});
}

TEST_CASE("a gradient follows writes through a reshape, and to its base") {
  const Array w = parameter(full({2}, 3));
  Array y = w * 2;
  Array view = reshape(y, {1, 2});
  view *= 2;
  y += w;
  CHECK(values(grad(sum(view), {w})[0]) == Floats{5, 5});
  Array scalar = sum(w);
  const Array earlier = reshape(scalar, {1});
  scalar *= 2;
  CHECK(values(grad(earlier, {w})[0]) == Floats{2, 2});
}

TEST_CASE("an operator with no gradient is named when one is asked for") {
  const Array x = parameter(ones({2, 1}));
  const Array one = ones({1});
  const Array loss = sum(detail::apply(detail::BatchNormBackward(), {x, x, one, one, ones({2, 1})}));
  CHECK_THAT(error_of([&] { grad(loss, {x}); }), ContainsSubstring("batch_norm_backward has no gradient"));
}

TEST_CASE("grad refuses what it cannot differentiate") {
  const Array w = parameter(ones({2}));
  const Array plain = ones({2});
  check_throws([&] { grad(w * 2, {w}); }, {"grad:", "(2)"});
  check_throws([&] { grad(sum(w * plain), {plain}); }, {"grad:", "parameter"});
  check_throws([&] { grad(sum(detach(w)), {w}); }, {"grad:", "does not depend"});
  check_throws([&] { grad(Array(), {w}); }, {"grad:", "is undefined"});
  check_throws([&] { grad(sum(w), {Array()}); }, {"grad:", "is undefined"});
  check_throws([&] { parameter(zeros({1}, {.dtype = DType::int64})); }, {"parameter:", "int64"});
}

}  // namespace
}  // namespace sluice::testing::autograd_test
