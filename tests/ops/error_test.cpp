// A mistake throws at the call. What only the values reveal is thrown by a later wait.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::error_test {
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
  check_throws([&] { matmul(three, a); }, {"matmul:", "(2, 3)", "(3)"});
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

TEST_CASE("an operator that is made of others names itself, its own operands and the line") {
  Array a = zeros({2, 3});
  const Array b = zeros({4, 5});
  const Array three = ones({3});
  const Array steps = zeros({5, 2, 3});
  const Array indices = zeros({4, 1}, {DType::int64});
  // clang-format off
  check_throws([&] { where(a, b, 0); }, {"where:", "(2, 3)", "(4, 5)"});
  check_throws([&] { min(a, {.axes = {2}}); }, {"min:", "(2, 3)", "axis 2"});
  check_throws([&] { transpose(a, {1, -1}); }, {"transpose:", "(2, 3)", "twice"});
  check_throws([&] { squeeze(a, 0); }, {"squeeze:", "(2, 3)", "axis 0"});
  check_throws([&] { slice(a, {{}, {}, {}}); }, {"slice:", "3 slices", "(2, 3)"});
  check_throws([&] { slice(a, 1, {.step = 0}); }, {"slice:", "step"});
  check_throws([&] { assign_slice(a, {{1}}, b); }, {"assign_slice:", "(4, 5)", "(1, 3)"});
  check_throws([&] { concatenate({a, b}); }, {"concatenate:", "(2, 3)", "(4, 5)"});
  check_throws([&] { stack({}); }, {"stack:", "at least one"});
  check_throws([&] { split(a, 2, 1); }, {"split:", "(2, 3)", "2 equal"});
  check_throws([&] { split_sizes(a, {1, 2}); }, {"split_sizes:", "[1, 2]", "(2, 3)"});
  check_throws([&] { pad(a, {{-1, 0}}); }, {"pad:", "negative"});
  check_throws([&] { take(a, 2); }, {"take:", "index 2", "(2, 3)"});
  check_throws([&] { take_along_axis(a, indices, 1); }, {"take_along_axis:", "(4, 1)", "(2, 3)"});
  check_throws([&] { put_along_axis(b, indices, a, 1); }, {"put_along_axis:", "(2, 3)", "(4, 1)"});
  check_throws([&] { topk(a, 4); }, {"topk:", "4 values", "(2, 3)"});
  check_throws([&] { conv1d(steps, zeros({3, 1, 1}), {.groups = 2}); }, {"conv1d:", "(3, 1, 1)", "2 groups"});
  check_throws([&] { conv_transpose1d(steps, zeros({2, 1, 1}), {.output_padding = 1}); }, {"conv_transpose1d:", "output padding"});
  check_throws([&] { max_pool3d(steps); }, {"max_pool3d:", "(5, 2, 3)"});
  check_throws([&] { resize(a, {0}); }, {"resize:", "(2, 3)", "(0)"});
  check_throws([&] { layer_norm(b, three, three); }, {"layer_norm:", "(3)", "(4, 5)"});
  check_throws([&] { group_norm(a, 2, three, three); }, {"group_norm:", "(2, 3)", "2 groups"});
  check_throws([&] { mse_loss(a, three); }, {"mse_loss:", "(2, 3)", "(3)"});
  check_throws([&] { dropout(a, 1.5); }, {"dropout:", "1.5"});
  check_throws([&] { attention(a, b, b); }, {"attention:", "(2, 3)", "(4, 5)"});
  check_throws([&] { attention(a, a, a, {.mask = b}); }, {"attention:", "(4, 5)", "(2, 2)"});
  check_throws([&] { lstm(steps, {a, zeros({4, 1})}); }, {"lstm:", "(4, 3)", "(2, 3)"});
  // clang-format on
}

TEST_CASE("an index or a length out of range fails a later wait, which names it and the line") {
  const Array table = zeros({4, 3});
  const auto indices = [](std::int64_t bad) { return array(std::vector<std::int64_t>{0, bad}, {2}); };
  check_throws([&] { take(table, indices(-5)).wait(); }, {"take of", "index -5", "-4 to 3"});
  check_throws([&] { embedding(indices(-1), table).wait(); }, {"embedding of", "index -1", "0 to 3"});
  check_throws([&] { one_hot(indices(7), 7).wait(); }, {"one_hot of", "index 7", "0 to 6"});
  const RecurrentWeights weights{table, zeros({4, 1})};
  check_throws([&] { lstm(zeros({5, 2, 3}), weights, {}, {indices(6)}).output.wait(); },
               {"length 6", "0 to 5"});
  CHECK_NOTHROW(wait_all());
}

TEST_CASE("an operand of the wrong type, or none, names the operator and the line") {
  const Array integers = zeros({2, 2}, {.dtype = DType::int64});
  const Array no_images = zeros({0, 1, 2, 2}, {.dtype = DType::int64});
  const Array two = ones({2});
  Array none;
  check_throws([&] { (two > 0) - (two > 1); }, {"subtract:", "booleans", "logical_xor"});
  check_throws([&] { -(two > 0); }, {"negative:", "booleans", "logical_not"});
  check_throws([&] { softmax(integers); }, {"softmax:", "int64"});
  check_throws([&] { take(two, two); }, {"take:", "float32", "integers"});
  check_throws([&] { concatenate({two, none}); }, {"concatenate:", "operand 2", "is an undefined Array"});
  check_throws([&] { linear(integers, integers); }, {"linear:", "int64"});
  check_throws([&] { conv2d(no_images, zeros({1, 1, 1, 1})); }, {"conv2d:", "int64"});
  check_throws([&] { batch_norm(integers, {two, two, two, two}, {.training = false}); },
               {"batch_norm:", "int64"});
  check_throws([&] { relu(none); }, {"relu:", "is an undefined Array"});
  check_throws([&] { none += 1; }, {"add:", "undefined"});
  check_throws([&] { none.assign(two); }, {"assign:", "undefined"});
  check_throws([&] { to_device(none, cpu()); }, {"to_device:", "undefined"});
  check_throws([&] { none.wait(); }, {"undefined"});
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

TEST_CASE("a label outside the classes is named, with the operator, the shapes and the line") {
  for (const std::int64_t label : {-1LL, 3LL, 1LL << 32U}) {
    const std::string named = "label " + std::to_string(label);
    const Array labels = array(std::vector<std::int64_t>{0, label}, {2});
    check_throws([&] { cross_entropy(zeros({2, 3}), labels).wait(); },
                 {"cross_entropy of (2, 3) and (2)", named.c_str()});
  }
  CHECK_NOTHROW(wait_all());
}

TEST_CASE("what oneDNN refuses names the operator and the line") {
  const OnDevice host(cpu());
  Graph graph;
  const Array y = conv2d(graph.input("x", {(1LL << 31U) + 5, 1, 1, 1}), ones({2, 1, 1, 1}));
  const std::string line = here(1);
  const std::string message = error_of([&] { static_cast<void>(graph.compile({y})); });
  if (message.empty()) SKIP("this oneDNN takes so many images");
  CHECK_THAT(message, ContainsSubstring("conv2d: oneDNN cannot") && EndsWith(line));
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
}  // namespace sluice::testing::error_test
