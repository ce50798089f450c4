#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::muon_test {
namespace {

using Doubles = std::vector<double>;

Doubles doubles(const Array& x) { return x.to_vector<double>(); }

/// The matrix U·diag(singular)·Vᵀ, for singular vectors that are the same at each call.
Array with_singular_values(std::int64_t rows, std::int64_t columns, const Floats& singular) {
  seed(4);
  const auto rank = std::ssize(singular);
  const Array u = nn::init::orthogonal()({rows, rank});
  const Array v = nn::init::orthogonal()({rank, columns});
  return matmul(u * array(singular), v);
}

// With gradients that share their singular vectors, the formula acts on each singular value alone.
TEST_CASE("Muon follows its formula, for wide and tall weights, and skips a loss that is NaN") {
  const Shape shape = GENERATE(Shape{3, 2, 2, 2}, Shape{12, 3});
  const bool compiled = GENERATE(false, true);
  const bool normalize = GENERATE(false, true);
  const double loss_scale = GENERATE(1, 64);
  CAPTURE(shape, compiled, normalize, loss_scale);
  const std::int64_t rows = shape[0];
  const auto matrix = [&](const Floats& singular) {
    return reshape(with_singular_values(rows, shape.size() / rows, singular), shape);
  };
  Doubles weight{1, 2, 3};
  const Array w = parameter(matrix({1, 2, 3}));
  const Array b = parameter(ones({}));
  optim::Muon muon({.parameters = {{"w", w}}, .rate_factor = 0.5},
                   {.parameters = {{"b", b}}, .weight_decay = 0},
                   {.learning_rate = 0.25,
                    .momentum = 0.7,
                    .weight_decay = 0.1,
                    .iterations = 3,
                    .normalize = normalize,
                    .sgd_momentum = 0.5},
                   {.loss_scale = loss_scale});
  std::function<void(const Array&)> step = [&](const Array& gradient) {
    const MixedPrecision ignored_by_updates(DType::bfloat16);
    muon.minimize(sum(w * gradient) + b);
  };
  if (compiled) step = compile(step);

  const auto length = [](const Doubles& x) { return std::hypot(x[0], x[1], x[2]); };
  Doubles velocity(3);
  for (const Floats& gradient : {Floats{5, 1, 0.25}, Floats{-2, 3, 0.5}}) {
    step(matrix(gradient));
    step(matrix(gradient) * NAN);
    Doubles direction(3);
    for (std::size_t i = 0; i < 3; ++i) {
      velocity[i] = (0.7 * velocity[i]) + gradient[i];
      direction[i] = gradient[i] + (0.7 * velocity[i]);
    }
    for (std::size_t i = 0; i < 3; ++i) {
      double s = direction[i] / length(direction);
      for (int round = 0; round < 3; ++round)
        s = (3.4445 * s) - (4.7750 * std::pow(s, 3)) + (2.0315 * std::pow(s, 5));
      weight[i] -= 0.125 * ((s * (rows == 12 ? 2 : 1)) + (0.1 * weight[i]));
    }
    const double scale = normalize ? std::sqrt(rows) / length(weight) : 1;
    for (double& value : weight) value *= scale;
  }
  CHECK(relative_error(values(w), doubles(matrix({weight.begin(), weight.end()}))) < 1e-4);
  CHECK(relative_error(values(b), {1 - (0.25 * (1.5 + 1.75))}) < 1e-6);
}

TEST_CASE("Muon leaves zeros with no gradient as they are") {
  const Array w = parameter(zeros({2, 3}));
  optim::Muon({.parameters = {{"w", w}}}, {}, {.normalize = true}).minimize(sum(0 * w));
  CHECK(values(w) == Floats(6, 0));
}

TEST_CASE("ranks train with Muon as one does with their whole batch") {
  const bool compiled = GENERATE(false, true);
  CAPTURE(compiled);
  const auto train = [&](const parallel::Communicator& world) {
    nn::Sequential net(nn::Linear(4, 6, {.bias = false}), nn::Tanh(), nn::Linear(6, 3));
    Generator random(2);
    nn::initialize(net, [&](const Shape& shape) { return random.array(shape); });
    optim::Muon muon({.parameters = net.parameters("0")}, {.parameters = net.parameters("2")},
                     {.normalize = true});
    distribute(net, muon, world, {.bucket_bytes = 64});
    std::function<void(const Array&)> step = [&](const Array& x) { muon.minimize(mean(square(net(x)))); };
    if (compiled) step = compile(step);
    for (int number = 0; number < 4; ++number) {
      const Floats batch = values(random.array({6, 4}));
      const std::int64_t rows = 6 / world.size();
      step(array(std::span(batch).subspan(world.rank() * rows * 4, rows * 4), {rows, 4}));
    }
    return values(net(ones({1, 4})));
  };
  const Floats alone = train({});
  std::array<Floats, 2> replicas;
  parallel::launch([&](const parallel::Communicator& world) { replicas.at(world.rank()) = train(world); },
                   {.devices = {cpu(0), cpu(1)}});
  CHECK(replicas[0] == replicas[1]);
  CHECK(relative_error(replicas[0], {alone.begin(), alone.end()}) < 1e-4);
}

TEST_CASE("Muon's wrong settings are shown") {
  const optim::Group vector{.parameters = {{"b", parameter(ones({3}))}}};
  check_throws([&] { optim::Muon(vector, {}); }, {"Muon:", R"("b")", "no matrix"});
  check_throws([&] { optim::Muon({}, vector, {.iterations = 0}); }, {"iterations", "are 0"});
  check_throws([&] { optim::Muon({}, vector, {.sgd_momentum = -1}); }, {"momentum", "-1"});
}

}  // namespace
}  // namespace sluice::testing::muon_test
