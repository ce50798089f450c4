// A mistake throws at the call. What only the values reveal is thrown by a later wait.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;

TEST_CASE("a shape mistake names the operator, both shapes and the line") {
  Array a = zeros({2, 3});
  const Array b = zeros({4, 5});
  const Array images = zeros({2, 3, 4, 4});
  const Array three = ones({3});
  check_throws([&] { a + b; }, {"add:", "(2, 3)", "(4, 5)"});
  check_throws([&] { a - b; }, {"subtract:", "(2, 3)", "(4, 5)"});
  check_throws([&] { a* b; }, {"multiply:", "(2, 3)", "(4, 5)"});
  check_throws([&] { a / b; }, {"divide:", "(2, 3)", "(4, 5)"});
  check_throws([&] { a += b; }, {"add:", "(2, 3)", "(4, 5)"});
  check_throws([&] { a *= zeros({5, 2, 3}); }, {"multiply:", "(2, 3)", "(5, 2, 3)"});
  check_throws([&] { a.assign(b); }, {"assign:", "(2, 3)", "(4, 5)"});
  check_throws([&] { matmul(a, b); }, {"matmul:", "(2, 3)", "(4, 5)"});
  check_throws([&] { matmul(a, three); }, {"matmul:", "(2, 3)", "(3)"});
  check_throws([&] { linear(a, b); }, {"linear:", "(2, 3)", "(4, 5)"});
  check_throws([&] { linear(b, b, three); }, {"linear:", "(4, 5)", "(3)"});
  check_throws([&] { conv2d(images, zeros({8, 5, 3, 3})); }, {"conv2d:", "(2, 3, 4, 4)", "(8, 5, 3, 3)"});
  check_throws([&] { conv2d(images, zeros({8, 3, 5, 5})); }, {"conv2d:", "(2, 3, 4, 4)", "(8, 3, 5, 5)"});
  check_throws([&] { conv2d(images, b); }, {"conv2d:", "(2, 3, 4, 4)", "(4, 5)"});
  check_throws([&] { batch_norm(b, {three, three, three, three}); }, {"batch_norm:", "(4, 5)", "(3)"});
  check_throws([&] { cross_entropy(a, three); }, {"cross_entropy:", "(2, 3)", "(3)"});
  check_throws([&] { in_top_k(a, three); }, {"in_top_k:", "(2, 3)", "(3)"});
  check_throws([&] { reshape(a, {4, -1}); }, {"reshape:", "(2, 3)", "(4, -1)"});
  check_throws([&] { broadcast_to(a, {4, 3}); }, {"broadcast_to:", "(2, 3)", "(4, 3)"});
  CHECK(values(a) == Floats(6, 0));
}

TEST_CASE("a bad size or option names the operator and the line") {
  const Array a = zeros({2, 3});
  const Array images = zeros({2, 3, 4, 4});
  const Array three = ones({3});
  const BatchNormState state{three, three, copy(three), copy(three)};
  check_throws([&] { zeros({2, -3}); }, {"(2, -3)", "negative"});
  check_throws([&] { randn({1LL << 40, 1LL << 40}); }, {"randn:", "too many"});
  check_throws([&] { full({1}, 0.5, {.dtype = DType::int64}); }, {"full:", "0.5"});
  check_throws([&] { array({1, 2}, {3}); }, {"array:", "(3)", "2"});
  check_throws([&] { (void)a.item<float>(); }, {"item:", "(2, 3)"});
  check_throws([&] { reshape(a, {-1, -1}); }, {"reshape:", "(-1, -1)"});
  check_throws([&] { reshape(zeros({0}), {0, -1}); }, {"reshape:", "(0, -1)"});
  check_throws([&] { flatten(zeros({})); }, {"flatten:", "scalar"});
  check_throws([&] { sum(a, {.axes = {2}}); }, {"sum:", "(2, 3)", "axis 2"});
  check_throws([&] { mean(a, {.axes = {1, -1}}); }, {"mean:", "twice"});
  check_throws([&] { max(zeros({2, 0})); }, {"max:", "empty"});
  check_throws([&] { argmax(a, -3); }, {"argmax:", "(2, 3)", "axis -3"});
  check_throws([&] { conv2d(images, images, {.stride = 0}); }, {"conv2d:", "stride"});
  check_throws([&] { conv2d(images, images, {.padding = -1}); }, {"conv2d:", "padding"});
  check_throws([&] { max_pool2d(images, {.window = 5}); }, {"max_pool2d:", "(2, 3, 4, 4)"});
  check_throws([&] { avg_pool2d(images, {.padding = 2}); }, {"avg_pool2d:", "padding"});
  check_throws([&] { global_avg_pool2d(a); }, {"global_avg_pool2d:", "(2, 3)"});
  check_throws([&] { batch_norm(zeros({1, 3}), state); }, {"batch_norm:", "(1, 3)"});
  check_throws([&] { batch_norm(a, state, {.momentum = 2}); }, {"batch_norm:", "momentum"});
  check_throws([&] { in_top_k(a, zeros({2}), 0); }, {"in_top_k:", "positive"});
}

TEST_CASE("an operand of the wrong type, or none, names the operator and the line") {
  const Array integers = zeros({2, 2}, {.dtype = DType::int64});
  const Array no_images = zeros({0, 1, 2, 2}, {.dtype = DType::int64});
  const Array two = ones({2});
  Array none;
  check_throws([&] { integers * 2; }, {"multiply:", "int64"});
  check_throws([&] { -integers; }, {"negative:", "int64"});
  check_throws([&] { sum(integers); }, {"sum:", "int64"});
  check_throws([&] { linear(integers, integers); }, {"linear:", "int64"});
  check_throws([&] { conv2d(no_images, zeros({1, 1, 1, 1})); }, {"conv2d:", "int64"});
  check_throws([&] { batch_norm(integers, {two, two, two, two}, {.training = false}); },
               {"batch_norm:", "int64"});
  check_throws([&] { relu(none); }, {"relu:", "names nothing"});
  check_throws([&] { none += 1; }, {"add:", "names nothing"});
  check_throws([&] { none.assign(two); }, {"assign:", "names nothing"});
  check_throws([&] { to_device(none, cpu()); }, {"to_device:", "names nothing"});
  check_throws([&] { none.wait(); }, {"names nothing"});
}

TEST_CASE("a device that is missing, or operands on two, name the line") {
  check_throws([&] { zeros({1}, {.device = gpu(99)}); }, {"gpu:99"});
  check_throws([&] { to_device(zeros({1}), gpu(-1)); }, {"to_device:", "gpu:-1"});
  if (!default_device().is_gpu()) return;
  check_throws([&] { zeros({1}) + zeros({2}, {.device = cpu()}); }, {"add:", "(1)", "(2)", "gpu:0", "cpu"});
}

TEST_CASE(
    "a label that is no class fails a later wait, which names it, the operator, the shapes and the line") {
  for (const auto& [label, text] :
       {std::pair{10.0F, "10"}, {-1.0F, "-1"}, {2.5F, "2.5"}, {std::nanf(""), "nan"}}) {
    const Array loss = cross_entropy(zeros({2, 10}), array({1, label}, {2})) * 2;
    const std::string line = here(1);
    CHECK_THAT(error_of([&] { loss.wait(); }), ContainsSubstring("cross_entropy of (2, 10) and (2)") &&
                                                   ContainsSubstring(std::string("label ") + text) &&
                                                   EndsWith(line));
  }
  CHECK_NOTHROW(wait_all());
}

TEST_CASE("a failure that nobody reads is thrown by wait_all, once") {
  cross_entropy(zeros({1, 3}), array({7}, {1}));
  CHECK_THAT(error_of([] { wait_all(); }), ContainsSubstring("label 7"));
  CHECK_NOTHROW(wait_all());
  CHECK(sum(ones({3})).item<float>() == 3);
}

TEST_CASE("running out of memory gives the sizes, and leaves the engine usable") {
  Array total = ones({});
  total += sum(zeros({1LL << 48}));
  CHECK_THAT(error_of([&] { total.wait(); }), ContainsSubstring("out of memory") &&
                                                  ContainsSubstring("1.0 PiB") &&
                                                  ContainsSubstring("in use"));
  total += sum(ones({1 << 10}));
  CHECK(total.item<float>() == 1025);
}

}  // namespace
}  // namespace sluice::testing
