// Users' nodes over arrays, and what the checking mode finds in them and in kernels.
#include <sluice/custom.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "engine/scheduler/checking.h"
#include "ops/core/array_data.h"
#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::checking_test {
namespace {

using custom::KernelCall;
using custom::NodeCall;

void require_checking() {
  wait_all();
  if (!detail::is_checking()) SKIP("it needs --check");
}

std::string failure_of(const std::function<void()>& work) {
  return error_of([&] {
    work();
    wait_all();
  });
}

void check_has(const std::string& message, const char* part) {
  CAPTURE(message, part);
  CHECK(message.find(part) != std::string::npos);
}

Array run_kernel(std::function<void(const KernelCall&)> kernel, bool in_place = false) {
  const custom::Operator op({.name = "mine",
                             .infer = [](const custom::ArrayTypes& inputs) { return inputs; },
                             .cpu = std::move(kernel),
                             .workspace = [](const custom::ArrayTypes&, Device) { return std::size_t{16}; },
                             .in_place = in_place});
  return op({array(Floats{1, 2, 3, 4}, {4}, cpu())})[0];
}

void reverse(const KernelCall& call) {
  for (int i = 0; i < 4; ++i) call.output(0)[i] = call.input(0)[3 - i];
}

TEST_CASE("a node reads, overwrites and updates arrays in order with the operators") {
  Generator generator(1);
  const Array images = conv2d(generator.array({2, 16, 3, 3}), generator.array({16, 16, 1, 1}));
  const Floats expected = values(images);
  Array total = images * 1;
  const Array last = zeros({1}, {.dtype = DType::int64});
  Floats seen;
  custom::push(
      [&](const NodeCall& call) {
        seen.assign(call.read(images).begin(), call.read(images).end());
        for (float& value : call.write(total)) value *= 2;
        call.write<std::int64_t>(last)[0] = 7;
      },
      {.reads = {images, total}, .writes = {total, last}});
  total -= images;
  CHECK(values(total) == expected);
  CHECK(last.item<std::int64_t>() == 7);
  CHECK(seen == expected);
}

TEST_CASE("a node that touches an array that it has not declared fails, and says which") {
  const Array x = ones({2, 3});
  const Array other = ones({5});
  const auto failure = [&](const std::function<void(const NodeCall&)>& work) {
    return failure_of([&] { custom::push(work, {.reads = {x}, .name = "peek"}); });
  };
  check_has(failure([&](const NodeCall& call) { std::ignore = call.read(other); }),
            "peek failed: it reads a float32 (5) array that is not among its reads");
  check_has(failure([&](const NodeCall& call) { std::ignore = call.write(x); }), "not among its writes");
  check_has(failure([&](const NodeCall& call) { std::ignore = call.read<double>(x); }), "as float64");
  check_throws([&] { custom::push([](const NodeCall&) {}, {.reads = {Array()}}); }, {"is undefined"});
  const auto traced = compile([&](const Array&) { custom::push([](const NodeCall&) {}, {}); });
  check_has(error_of([&] { traced(x); }), "cannot be compiled");
}

TEST_CASE("the checking mode finds each broken rule of a kernel", "[check]") {
  require_checking();
  const auto failure = [](const std::function<void(const KernelCall&)>& mistake, bool in_place = false) {
    return failure_of([&] {
      run_kernel(
          [&](const KernelCall& call) {
            reverse(call);
            mistake(call);
          },
          in_place);
    });
  };
  const Array captured = ones({4}, {.device = cpu()});
  CHECK(values(run_kernel(reverse)) == Floats{4, 3, 2, 1});
  check_has(failure([](const KernelCall& call) { call.output(0)[4] = 0; }), "past the end of output 0");
  check_has(failure([](const KernelCall& call) { call.output(0)[-1] = 0; }), "before the start of output 0");
  check_has(failure([](const KernelCall& call) { static_cast<char*>(call.workspace)[16] = 0; }),
            "past the end of its workspace");
  check_has(failure([](const KernelCall& call) { const_cast<float*>(call.input(0))[0] = 0; }),
            "writes to input 0");
  check_has(failure([](const KernelCall& call) { call.output(0)[2] = call.input(0)[4]; }),
            "element 2 of output 0");
  check_has(failure([](const KernelCall& call) { call.output(0)[1] = *static_cast<float*>(call.workspace); }),
            "element 1 of output 0");
  check_has(failure([](const KernelCall&) {}, true), "changes when it is computed in_place");
  check_has(failure([&](const KernelCall&) { std::ignore = captured + captured; }), "has not declared");
  check_has(failure_of([] { run_kernel([](const KernelCall&) {}); }), "is left unwritten");
}

TEST_CASE("the checking mode finds each broken rule of a node", "[check]") {
  require_checking();
  Array x = ones({3});
  const Array y = ones({2});
  const auto failure = [&](const std::function<void(const NodeCall&)>& work) {
    return failure_of([&] { custom::push(work, {.reads = {x}, .writes = {y}}); });
  };
  check_has(failure([&](const NodeCall& call) { *call.write(y).end() = 0; }),
            "past the end of a float32 (2)");
  check_has(failure([&](const NodeCall& call) { const_cast<float&>(call.read(x)[0]) = 0; }), "may only read");
  check_has(failure_of([&] { default_engine().push([&] { x += 1; }); }), "has not declared");
  CHECK(failure_of([] { default_engine().push([] { std::ignore = ones({2}) * 2; }); }).empty());
}

TEST_CASE("the checking mode poisons fresh and freed memory", "[check]") {
  require_checking();
  const Array fresh = zeros({5});
  custom::push([](const NodeCall&) {}, {.writes = {fresh}});
  CHECK(std::ranges::all_of(values(fresh), [](float value) { return std::isnan(value); }));

  Array freed = ones({5}, {.device = cpu()});
  wait_all();
  const auto* kept = static_cast<const float*>(detail::data_of(freed).storage->block.data());
  CHECK(kept[4] == 1);
  freed = Array();
  CHECK(std::isnan(kept[4]));  // the block is still the pool's
}

}  // namespace
}  // namespace sluice::testing::checking_test
