// A compiled function follows the host program's state, and gradients pass through it, as in eager code.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <future>

#include "ops/core/tape.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::compile_state_test {
namespace {

float slope(const Array& output, const Array& input) { return grad(output, {input})[0].item<float>(); }

TEST_CASE("a handle that a call rebinds names the new values") {
  Array h = zeros({});
  std::vector<Array> history;
  const auto step = compile([&](const Array& x) {
    h = h + x;
    history.push_back(h * 10);
  });
  for (int call = 0; call < 12; ++call) step(ones({}));
  CHECK(h.item<float>() == 12);
  CHECK(values(stack(history)) == values(10 * arange(1, 13, 1)));
  CHECK(step.plans_made() <= 2);  // a GPU plans again once it has seen that `h` moves
}

TEST_CASE("threads may call a function that rebinds a handle") {
  Array total = zeros({});
  const auto add = compile([&] { total = total + 1; });
  const auto count = [&] {
    for (int call = 0; call < 200; ++call) add();
  };
  std::future<void> other = std::async(std::launch::async, count);
  count();
  other.get();
  CHECK(total.item<float>() == 400);
}

TEST_CASE("a tape that an inner step has not walked can be walked outside") {
  const auto train = [](bool compiles) {
    seed(4);
    nn::Sequential generator{nn::Linear(2, 3), nn::BatchNorm(3), nn::Tanh()};
    nn::Linear critic(3, 1);
    optim::Sgd sgd(critic.parameters());
    std::function step = [&](const Array& noise) {
      Array fake = generator(noise);
      sgd.minimize(mean(critic(detach(fake))));
      return fake;
    };
    if (compiles) step = compile(step);
    return grad(sum(square(critic(step(randn({4, 2}))))), {generator.parameters()[0].value})[0];
  };
  CHECK(relative_error(train(true), train(false)) < 1e-3);
}

TEST_CASE("a float16 loss that is summed into a captured array is scaled") {
  const Array w = parameter(zeros({}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1});
  Array total = zeros({});
  compile([&] { sgd.minimize(total += astype(astype(w, DType::float16), DType::float32) * 1e-8); })();
  CHECK(relative_error(values(w), {-1e-8}) < 1e-2);
}

TEST_CASE("a bad label spares the state that was computed before it") {
  Array h = zeros({1, 2});
  const auto step = compile([&](const Array& labels) {
    h = h + 1;
    return cross_entropy(h, labels);
  });
  CHECK_THROWS_AS(step(full({1}, 9)).wait(), Error);
  CHECK(std::isfinite(step(zeros({1})).item<float>()));
  CHECK(values(h) == Floats{2, 2});
}

TEST_CASE("a number that keeps changing costs one more plan, and keeps eager code's bits") {
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::bfloat16, DType::float64, DType::int32);
  double weight = 1;
  const auto body = [&](const Array& x) {
    const Array scaled = is_floating(dtype) ? (weight - x) * weight : x * std::lround(weight);
    return std::vector{scaled, x < weight, full({2}, std::round(weight), {.dtype = dtype})};
  };
  const auto function = compile(body, {.fuse = false});
  const Array x = astype(array({1.1F, -2, 3}, {3}), dtype);
  std::size_t settled = 0;
  for (int call = 0; call < 20; ++call, weight += 0.7) {
    const std::vector<Array> expected = body(x);
    const std::vector<Array> actual = function(x);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CHECK(actual[i].dtype() == expected[i].dtype());
      CHECK(actual[i].to_vector<double>() == expected[i].to_vector<double>());
    }
    if (call == 1) settled = function.plans_made();
  }
  CHECK(settled == 2);
  CHECK(function.plans_made() == 2);
}

TEST_CASE("numbers that were equal may part, and host values are read at every call") {
  std::array<double, 2> factors{1, 1};
  Floats table{0, 0};
  const auto function =
      compile([&](const Array& x) { return (x * factors[0]) + (x * factors[1]) + array(table, {2}); });
  for (const auto& [first, second] : {std::pair{1, 1}, {2, 2}, {3, 3}, {4, 5}, {6, 6}}) {
    factors = {1.0 * first, 1.0 * second};
    table[1] += 100;
    const auto sum = static_cast<float>(first + second);
    CHECK(values(function(ones({2}))) == Floats{sum, sum + table[1]});
  }
}

TEST_CASE("a replaced mask, optimiser or model, and an added layer, train as they do eagerly") {
  const auto train = [](bool compiles) {
    seed(1);
    nn::Sequential net(nn::Linear(3, 3));
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.1});
    Array mask = ones({3});
    std::function step = [&](const Array& x) { sgd.minimize(mean(square(net(x) * mask))); };
    if (compiles) step = compile(step);
    const Array x = randn({4, 3});
    for (int call = 0; call < 10; ++call) {
      if (call == 2) mask = array({1, 0, 1}, {3});
      if (call == 4) net = nn::Sequential(nn::Linear(3, 3));
      if (call == 6) net.append(nn::Linear(3, 3));
      if (call >= 3) sgd = optim::Sgd(net.parameters(), {.learning_rate = 0.01 * call});
      step(x);
    }
    return net(x);
  };
  CHECK(relative_error(train(true), train(false)) < 1e-5);
}

TEST_CASE("a plan does not keep a replaced array alive") {
  Array table = ones({1000});
  const std::weak_ptr<detail::Storage> first = detail::data_of(table).storage;
  const auto function = compile([&] { return sum(table); });
  function();
  table = zeros({1000});
  wait_all();
  CHECK(first.expired());
}

TEST_CASE("modes and rates may be set inside") {
  nn::Dropout drop(0.5);
  const Array w = parameter(zeros({}));
  optim::Sgd sgd({{"w", w}});
  int call = 0;
  const auto step = compile([&] {
    drop.eval();
    sgd.set_learning_rate(++call);
    sgd.minimize(drop(w));
  });
  for (int i = 0; i < 4; ++i) step();
  CHECK(w.item<float>() == -10);
}

TEST_CASE("a step trains the layers that made its argument") {
  const auto train = [](bool compiles) {
    seed(2);
    nn::Sequential net{nn::Embedding(5, 3), nn::Linear(3, 2)};
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.5});
    std::function step = [&](const Array& features) { sgd.minimize(mean(square(net.child("1")(features)))); };
    if (compiles) step = compile(step);
    for (int call = 0; call < 3; ++call) step(tanh(net.child("0")(arange(4))));
    return net.parameters("0")[0].value;
  };
  CHECK(relative_error(train(true), train(false)) < 1e-5);
}

TEST_CASE("a gradient inside follows an argument that is a parameter, and state from earlier calls") {
  const Array w = parameter(full({}, 2));
  CHECK(compile([&](const Array& a) { return grad(a * w, {w})[0]; })(w).item<float>() == 4);

  Array state = zeros({});
  const auto step = compile([&] { return grad((state += w) * 1, {w})[0]; });
  for (const float expected : {1.0F, 2.0F, 3.0F}) CHECK(step().item<float>() == expected);
}

TEST_CASE("a gradient passes through a compiled call, and its second gradient too") {
  const Array w = parameter(full({}, 0.5));
  const auto cell = compile([&](const Array& h) { return tanh(h * w) * w; });
  const auto unrolled = [&](const auto& function) { return function(function(function(ones({})))); };
  const auto eager = [&](const Array& h) { return tanh(h * w) * w; };
  // The first round computes the saved values again, and the second keeps them.
  for (int round = 0; round < 2; ++round)
    CHECK(relative_error(grad(unrolled(cell), {w})[0], grad(unrolled(eager), {w})[0]) < 1e-6);
  const auto curvature = [&](const Array& y) {
    return grad(grad(y, {w}, {.differentiable = true})[0], {w})[0];
  };
  CHECK(relative_error(curvature(unrolled(cell)), curvature(unrolled(eager))) < 1e-5);
}

TEST_CASE("a compiled forward pass trains under an eager loss, with batch norm and dropout") {
  const auto train = [](bool compiles) {
    seed(3);
    nn::Sequential net{nn::Linear(4, 8), nn::Dropout(0.25), nn::BatchNorm(8), nn::Relu(), nn::Linear(8, 1)};
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.1});
    std::function forward = [&](const Array& x) { return net(x); };
    if (compiles) forward = compile(forward);
    for (int call = 0; call < 3; ++call) sgd.minimize(mean(square(forward(randn({6, 4})))));
    return net.parameters()[0].value;
  };
  CHECK(relative_error(train(true), train(false)) < 1e-4);
}

TEST_CASE("a call that nobody differentiates is fused as it is under NoGrad") {
  nn::Sequential net(nn::Linear(4, 8), nn::Relu(), nn::Linear(8, 2));
  const auto forward = compile([&](const Array& x) { return net(x); });
  forward(ones({3, 4}));
  const std::string taped = forward.dump();
  const NoGrad constant;
  forward(ones({3, 4}));
  CHECK(forward.dump() == taped);
}

TEST_CASE("a gradient that a call can no longer give is an error") {
  Array w = parameter(full({}, 3));
  const auto step = compile([&] {
    Array loss = square(w);
    grad(loss, {w});
    return loss;
  });
  const Array later = parameter(ones({}));
  CHECK(slope(step() * later, later) == 9);
  check_throws([&] { grad(step() * w, {w}); }, {"has released", "compile_state_test.cpp"});

  Array x = full({}, 2);
  const Array y = compile([&] { return exp(x * w); })();
  x += 1;
  check_throws([&] { grad(y, {w}); }, {"overwritten"});
}

TEST_CASE("summing the losses of a compiled step does not grow the tape") {
  const Array w = parameter(ones({}));
  optim::Sgd sgd({{"w", w}});
  const auto step = compile([&] {
    Array loss = square(w);
    sgd.minimize(loss);
    return loss;
  });
  Array total = step() * 1;
  const detail::TapeEdge first = detail::data_of(total).edge;
  for (int call = 0; call < 5; ++call) total = total + step();
  CHECK(detail::data_of(total).edge == first);
}

TEST_CASE("a reshape of an argument may be written, and a gradient by that argument follows the write") {
  const auto zeroed = [](const Array& x) {
    Array y = x * 2;
    Array view = reshape(y, {2, 1});
    view *= 0;
    return y;
  };
  CHECK(values(compile(zeroed)(ones({2}))) == Floats{0, 0});
  const auto slope = compile([&](const Array& x) { return grad(sum(zeroed(x) + x), {x})[0]; });
  CHECK(values(slope(ones({2}))) == Floats{1, 1});
}

TEST_CASE("a function that is traced once sees new state only from a new signature on") {
  double weight = 1;
  int traces = 0;
  const auto function = compile(
      [&](const Array& x) {
        ++traces;
        return sum(x) * weight;
      },
      {.trace_once = true});
  CHECK(function(ones({4})).item<float>() == 4);
  weight = 5;
  CHECK(function(ones({4})).item<float>() == 4);
  CHECK(traces == 1);
  for (int round = 0; round < 2; ++round) {
    CHECK(function(ones({2})).item<float>() == 10);
    CHECK(function(ones({4})).item<float>() == 20);
  }
  CHECK(function.plans_made() == 3);
}

TEST_CASE("what a graph that is traced once cannot do is an error") {
  const CompileOptions once{.trace_once = true};
  Array h = zeros({});
  check_throws([&] { compile([&] { h = h + 1; }, once)(); }, {"captured handle"});

  const Array w = parameter(ones({}));
  optim::Sgd sgd({{"w", w}});
  const auto step = compile([&](const Array& x) { sgd.minimize(x * w); }, once);
  check_throws([&] { step(w * 2); }, {"input 1", "trains"});
  check_throws([&] { grad(compile([&] { return square(w); }, once)() + w, {w}); }, {"traced once"});

  Graph graph;
  const CompiledGraph doubled = graph.compile({graph.input("x", {}) * 2});
  check_throws([&] { grad(doubled({w})[0] + w, {w}); }, {"traced once"});
  const Predictor predictor([](const std::vector<Array>& in) { return std::vector{in[0] * 2}; }, {w});
  check_throws([&] { grad(predictor(w) + w, {w}); }, {"Predictor"});
}

TEST_CASE("a predictor does not mix its first state with a later one") {
  double weight = 1;
  Array bias = ones({});
  const auto make = [&] {
    return Predictor(
        [&](const std::vector<Array>& in) { return std::vector{(in[0] * weight) + bias + arange(1)}; },
        {ones({4})});
  };
  const Predictor first = make();
  CHECK(values(first(ones({1}))) == Floats{2});
  weight = 5;
  CHECK(values(first(ones({1}))) == Floats{2});
  check_throws([&] { first(ones({2})); }, {"no longer", "make another"});
  const Predictor second = make();
  bias = zeros({});
  check_throws([&] { second(ones({2})); }, {"no longer"});
}

}  // namespace
}  // namespace sluice::testing::compile_state_test
