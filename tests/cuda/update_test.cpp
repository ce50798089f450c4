// The optimisers' GPU kernels, on the simulated grid and streams.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "ops/optimizer/adaptive.h"
#include "tests/cuda/simulate.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"
#include "tests/support/optimizers.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::update_test {
namespace {

namespace cuda = detail::cuda;

struct OnSimulatedGrid {
  OnSimulatedGrid() {
    cuda::use_simulated_grid();
    set_default_device(gpu());
  }
  ~OnSimulatedGrid() { set_default_device(cpu()); }
  OnSimulatedGrid(const OnSimulatedGrid&) = delete;
  OnSimulatedGrid& operator=(const OnSimulatedGrid&) = delete;

  const SimulatedGpu::Counters& counters = simulated_gpu().counters();
};

TEST_CASE_METHOD(OnSimulatedGrid, "each optimiser follows its formula on a GPU, through replays too") {
  const Formula formula = GENERATE(from_range(formulas()));
  const bool compiled = GENERATE(false, true);
  CAPTURE(formula.name, compiled);
  const std::size_t replays = counters.replays;
  CHECK(error_of_training(formula, {}, compiled, 2051) < 1e-5);
  CHECK(error_of_training(formula, {.micro_batches = 2, .clip_norm = 20}, compiled, 5) < 1e-5);
  CHECK((counters.replays > replays) == compiled);
}

TEST_CASE_METHOD(OnSimulatedGrid, "lazy updates and float64 ones follow their formulas on a GPU") {
  const Formula formula = GENERATE(from_range(formulas()));
  const bool compiled = GENERATE(false, true);
  CAPTURE(formula.name, compiled);
  CHECK(error_of_sparse_training(formula, {.clip_norm = 10}, compiled) < 1e-5);
  CHECK(error_of_sparse_training(formula, {.micro_batches = 2}, compiled, DType::float64) < 1e-12);
  CHECK(error_of_training(formula, {.clip_norm = 20}, compiled, 1027, DType::float64) < 1e-12);
}

TEST_CASE_METHOD(OnSimulatedGrid,
                 "on a GPU, a gradient's row outside the table is named and stops the step") {
  const Array table = parameter(zeros({4, 2}));
  optim::Sgd sgd({{"table", table, {.sparse = true}}});
  const std::string error = error_of([&] {
    sgd.step({{.values = ones({2, 2}), .rows = array(std::vector<std::int64_t>{1, 4})}});
    wait_all();
  });
  CHECK(error.find("the row 4 is outside") != std::string::npos);
  CHECK(values(table) == Floats(8, 0));
}

TEST_CASE_METHOD(OnSimulatedGrid, "Adam's kernel has no race on its count of steps") {
  const std::int64_t size = GENERATE(0, 1, 1024, 2051);
  const detail::AdamUpdate update(
      {.beta1 = 0.8F, .beta2 = 0.95F, .epsilon = 0.01F, .weight_decay = 0, .decoupled_decay = 0});
  const std::vector inputs{cuda::noise({size}),          cuda::noise({size}), cuda::noise({size}, 0, 1),
                           cuda::tensor({3}, {4, 0, 0}), cuda::noise({size}), cuda::filled({}, 0.5),
                           cuda::filled({}, 1)};
  cuda::Tensor expected = inputs[0];
  for (std::int64_t i = 0; i < size; ++i) {
    PlainWeight weight{.value = inputs[0][i], .mean = inputs[1][i], .square = inputs[2][i], .steps = 4};
    plain_adam(weight, inputs[4][i], 0.5);
    expected[i] = weight.value;
  }
  const cuda::Outcome outcome = cuda::simulate(update, inputs);
  cuda::check_close(outcome.outputs[0], expected);
  CHECK(outcome.outputs[3][0] == 5);
}

TEST_CASE_METHOD(OnSimulatedGrid, "an update that reads a 16-bit gradient keeps its rounding") {
  const Array weight = parameter(zeros({3}));
  optim::Sgd sgd({{"weight", weight}}, {.learning_rate = 1});
  const auto step = compile([&](const Array& slope) {
    sgd.minimize(sum(astype(astype(weight, DType::bfloat16), DType::float32) * slope));
  });
  step(full({3}, 257));
  CHECK(values(weight) == Floats(3, -256));
}

TEST_CASE_METHOD(OnSimulatedGrid,
                 "Adam's updates of many weights are two launches, and their check a third") {
  std::vector<nn::Parameter> parameters;
  for (int i = 0; i < 100; ++i) parameters.push_back({std::to_string(i), parameter(ones({3}))});
  optim::Adam adam(parameters, {.learning_rate = 0.25});
  const auto step = compile(
      [&] {
        Array total = zeros({3});
        for (const nn::Parameter& each : parameters) total = total + each.value;
        adam.minimize(sum(total));
      },
      {.replay = false});
  wait_all();
  const std::size_t before = counters.branch_launches;
  step();
  CHECK(relative_error(values(parameters[0].value), {0.75, 0.75, 0.75}) < 1e-6);
  CHECK(counters.branch_launches - before == 3);
}

}  // namespace
}  // namespace sluice::testing::update_test
