// Users' own operators, with kernels for the CPU.
#include <sluice/custom.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <thread>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::custom_test {
namespace {

using custom::ArrayTypes;
using custom::Backward;
using custom::KernelCall;

struct OnTheCpu {
  OnTheCpu() { set_default_device(cpu()); }
  ~OnTheCpu() { set_default_device(before); }
  OnTheCpu(const OnTheCpu&) = delete;
  OnTheCpu& operator=(const OnTheCpu&) = delete;

  Device before = default_device();
};

custom::Definition scaling(float factor) {
  return {
      .name = "scale",
      .infer = [](const ArrayTypes& inputs) { return ArrayTypes{inputs[0]}; },
      .cpu =
          [factor](const KernelCall& call) {
            const float* x = call.input(0);
            float* y = call.output(0);
            custom::parallel_for(call.input_types[0].shape.size(), 100,
                                 [&](std::int64_t begin, std::int64_t end) {
                                   for (std::int64_t i = begin; i < end; ++i) y[i] = factor * x[i];
                                 });
          },
      .in_place = true,
      .gradient = [factor](const Backward& backward) { return std::vector{backward.gradients[0] * factor}; },
      .saves_inputs = false};
}

/// (a, b) -> (a·b, the sum of that, how many of its elements are positive).
custom::Definition products() {
  return {
      .name = "products",
      .infer =
          [](const ArrayTypes& inputs) {
            if (inputs[0].shape != inputs[1].shape) throw Error("the shapes differ");
            return ArrayTypes{inputs[0], {.shape = {}}, {.shape = {}, .dtype = DType::int64}};
          },
      .cpu =
          [](const KernelCall& call) {
            const std::span wide(static_cast<double*>(call.workspace), call.input_types[0].shape.size());
            for (std::size_t i = 0; i < wide.size(); ++i) wide[i] = call.input(0)[i] * call.input(1)[i];
            std::ranges::copy(wide, call.output(0));
            *call.output(1) = 0;
            for (const double each : wide) *call.output(1) += static_cast<float>(each);
            *call.output<std::int64_t>(2) = std::ranges::count_if(wide, [](double each) { return each > 0; });
          },
      .workspace = [](const ArrayTypes& inputs, Device) { return inputs[0].shape.size() * sizeof(double); },
      .gradient =
          [](const Backward& backward) {
            const Array both = backward.gradients[0] + backward.gradients[1];
            return std::vector{backward.wanted[0] ? both * backward.inputs[1] : Array(),
                               backward.wanted[1] ? both * backward.inputs[0] : Array()};
          }};
}

TEST_CASE_METHOD(OnTheCpu, "a custom operator has several results and a gradient, in both modes") {
  const bool compiled = GENERATE(false, true);
  const custom::Operator op(products());
  const Array a = parameter(array({1, -2, 3}, {3}));
  const Array b = parameter(array({4, 5, 6}, {3}));
  std::function<std::vector<Array>()> run = [&] {
    const std::vector<Array> y = op({a, b});
    const Array by_a = grad(2 * y[1], {a}, {.differentiable = true})[0];
    return std::vector{y[0],
                       y[1],
                       y[2],
                       by_a,
                       grad(sum(square(by_a)), {b}, {.keep_tape = true})[0],
                       grad(sum(square(y[0])) + y[1], {b})[0]};
  };
  if (compiled) run = compile(run);
  const std::vector<Array> results = run();
  CHECK(values(results[0]) == Floats{4, -10, 18});
  CHECK(results[1].item<float>() == 12);
  CHECK(results[2].item<std::int64_t>() == 2);
  CHECK(values(results[3]) == Floats{8, 10, 12});
  CHECK(values(results[4]) == Floats{32, 40, 48});
  CHECK(values(results[5]) == Floats{9, 38, 111});
}

TEST_CASE_METHOD(OnTheCpu, "custom operators of one name stay apart, and see images in row-major float32") {
  const bool compiled = GENERATE(false, true);
  const custom::Operator twice(scaling(2));
  const custom::Operator thrice(scaling(3));
  Generator random(1);
  const Array weight = random.array({16, 16, 3, 3});
  const Array x = random.array({2, 16, 6, 6});
  std::function<std::vector<Array>()> run = [&] {
    const Array y = conv2d(x, weight);
    return std::vector{twice({y})[0] + thrice({y})[0], twice({astype(full({2}, 3), DType::bfloat16)})[0]};
  };
  if (compiled) run = compile(run);
  CHECK(relative_error(run()[0], conv2d(x, weight) * 5) < 1e-5);
  CHECK(values(run()[1]) == Floats{6, 6});
  CHECK(twice({zeros({0, 3})})[0].shape() == Shape{0, 3});
}

TEST_CASE_METHOD(OnTheCpu, "a custom operator is planned, simplified and profiled") {
  const bool in_place = GENERATE(false, true);
  const auto runs = std::make_shared<std::atomic<int>>();
  custom::Definition definition = scaling(2);
  definition.in_place = in_place;
  definition.cpu = [runs, inner = definition.cpu](const KernelCall& call) {
    ++*runs;
    inner(call);
  };
  const custom::Operator twice(definition);
  const auto function = compile([&](const Array& x) {
    twice({x + 1});  // dead
    const Array y = twice({twice({twice({x})[0]})[0]})[0];
    return sum(y) + max(twice({twice({twice({x})[0]})[0]})[0]);
  });
  const Array x = ones({4096});
  Profiler profiler;
  CHECK(function(x).item<float>() == 8 * 4097);
  twice({x})[0].wait();
  const ProfileSummary summary = profiler.stop().summary();
  CHECK(*runs == 4);
  CHECK(function.memory_plan().arena / (4096 * sizeof(float)) == (in_place ? 1 : 2));
  const auto entry = std::ranges::find(summary.operators, "scale", &ProfileSummary::Entry::name);
  REQUIRE(entry != summary.operators.end());
  CHECK(entry->count == 4);
}

TEST_CASE_METHOD(OnTheCpu, "a custom kernel's failure reaches the next wait, with its line") {
  const bool compiled = GENERATE(false, true);
  custom::Definition definition = scaling(1);
  definition.cpu = [](const KernelCall& call) {
    custom::parallel_for(1000, 1, [&](std::int64_t begin, std::int64_t /*end*/) {
      if (begin == 0 && *call.input(0) < 0) throw std::domain_error("it is negative");
    });
    *call.output(0) = 1;
  };
  const custom::Operator op(definition);
  std::function<Array(const Array&)> run = [&](const Array& x) { return op({x})[0] + 1; };
  const std::string line = here(1);
  if (compiled) run = compile(run);
  const std::string message = error_of([&] { run(full({}, -1)).wait(); });
  CAPTURE(message);
  CHECK(message.starts_with("scale of () failed: it is negative"));
  CHECK(message.ends_with(line));
  CHECK(run(ones({})).item<float>() == 2);
}

TEST_CASE_METHOD(OnTheCpu, "mistakes with a custom operator are named") {
  const auto changed = [](const std::function<void(custom::Definition&)>& change) {
    custom::Definition definition = scaling(1);
    change(definition);
    return custom::Operator(definition);
  };
  const Array w = parameter(ones({2}));
  const custom::Operator op(products());
  check_throws([&] { op({w, ones({3})}); }, {"products: the shapes differ"});
  check_throws([&] { op({}); }, {"products:", "got 0"});
  check_throws([&] { op({w, Array()}); }, {"input 1", "is an undefined Array"});
  check_throws([&] { custom::Operator({.name = "idle", .infer = scaling(1).infer}); }, {"idle has neither"});
  check_throws([&] { changed([](auto& d) { d.cuda.swap(d.cpu); })({w}); }, {"no cpu kernel"});
  check_throws([&] { changed([](auto& d) { d.auxiliary_outputs = 1; })({w}); }, {"2 to 32", "returned 1"});
  check_throws([&] { changed([](auto&) {})({astype(w, DType::int64)})[0].wait(); },
               {"as float32, but it is int64"});
  check_throws([&] { grad(sum(changed([](auto& d) { d.gradient = {}; })({w})[0]), {w}); },
               {"scale has no gradient"});
  const custom::Operator wrong =
      changed([](auto& d) { d.gradient = [](const Backward&) { return std::vector{ones({3})}; }; });
  check_throws([&] { grad(sum(wrong({w})[0]), {w}); },
               {"rule of scale returned (3) for input 0, which is (2)"});
}

TEST_CASE("a tiny compiled function runs on its caller's thread, and a large one on a worker") {
  if (default_device().is_gpu()) SKIP("a GPU's work is queued by its own thread");
  std::thread::id ran_on;
  custom::Definition noting = scaling(1);
  noting.cpu = [&, scale = noting.cpu](const KernelCall& call) {
    ran_on = std::this_thread::get_id();
    scale(call);
  };
  const custom::Operator same(noting);
  const auto function = compile([&](const Array& x) { return same({x + 1})[0]; });
  for (const std::int64_t size : {4, 100000}) {
    const Array x = ones({size});
    // A custom kernel must first be seen to be quick.
    bool has_run_here = false;
    for (int call = 0; call < 100; ++call) {
      wait_all();
      function(x).wait();
      has_run_here |= ran_on == std::this_thread::get_id();
    }
    CHECK(has_run_here == (size == 4));
  }
}

}  // namespace
}  // namespace sluice::testing::custom_test
