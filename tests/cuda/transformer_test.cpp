// Runs a transformer's GPU kernels on the simulated grid, at sizes of several tiles. The oracle is the
// decomposition in float64 on the CPU.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "ops/cuda/trial/trial.h"
#include "samples/models/gpt.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"

namespace sluice::detail::cuda {
namespace {

using Arrays = std::vector<Array>;
using Catch::Matchers::ContainsSubstring;
using Function = std::function<Array(const Arrays&)>;

Arrays random_arrays(const std::vector<Shape>& shapes) {
  use_simulated_grid();
  testing::Generator random(7);
  Arrays arrays;
  for (const Shape& shape : shapes) arrays.push_back(astype(random.array(shape), DType::bfloat16));
  return arrays;
}

/// Returns the function's result, followed by the gradients of a weighted sum of it.
Arrays differentiate(const Function& function, const Arrays& given) {
  Arrays inputs;
  for (const Array& x : given) inputs.push_back(parameter(x));
  const Array y = function(inputs);
  const Array weights = to_device(testing::Generator(9).array(y.shape()), y.device());
  Arrays results = grad(sum(y * weights), inputs);
  results.insert(results.begin(), detach(y));
  return results;
}

Arrays converted(Arrays arrays, DType dtype, Device device) {
  for (Array& x : arrays) x = to_device(astype(x, dtype), device);
  return arrays;
}

void check_on_gpu(const Function& function, const Arrays& inputs, DType dtype) {
  const Arrays expected = differentiate(function, converted(inputs, DType::float64, cpu()));
  const Arrays results = differentiate(function, converted(inputs, dtype, gpu()));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i, to_string(dtype));
    CHECK(testing::relative_error(astype(results[i], DType::float32), astype(expected[i], DType::float32)) <
          (dtype == DType::float32 ? 2e-5 : 2e-2));
  }
}

/// The operands are stored by token, as projections leave them.
Function attending(const AttentionOptions& options) {
  return [=](const Arrays& x) {
    AttentionOptions near = options;
    for (Array* given : {&near.mask, &near.key_length}) {
      if (given->defined()) *given = to_device(*given, x[0].device());
    }
    return attention(swapaxes(x[0], 1, 2), swapaxes(x[1], 1, 2), swapaxes(x[2], 1, 2), near);
  };
}

TEST_CASE("attention and its gradients are right under every kind of mask") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const Arrays square = random_arrays({{2, 150, 4, 16}, {2, 150, 2, 16}, {2, 150, 2, 16}});
  const Array padding = reshape(arange(150) < reshape(arange(2) * 70, {2, 1}), {2, 1, 1, 150});
  const Array slopes = astype(random_arrays({{4, 150, 150}})[0], DType::float32);
  for (const AttentionOptions& options : std::vector<AttentionOptions>{{},
                                                                       {.causal = true},
                                                                       {.causal = true, .window = 70},
                                                                       {.causal = true, .window = 1},
                                                                       {.mask = padding},
                                                                       {.mask = slopes, .causal = true}}) {
    CAPTURE(options.causal, options.window.value_or(0), options.mask.defined());
    // With a window of 1 the query's gradient is 0, which has no relative error.
    const Function function = attending(options);
    check_on_gpu(
        [&](const Arrays& x) {
          return function(x) + mean(x[0]) + (mean(x[1]) * 1000) + swapaxes(x[0], 1, 2);
        },
        square, dtype);
  }
  const Arrays wide = random_arrays({{1, 70, 2, 72}, {1, 133, 1, 72}, {1, 133, 1, 67}});
  for (const CausalAlignment alignment : {CausalAlignment::top_left, CausalAlignment::bottom_right}) {
    check_on_gpu(attending({.causal = true, .alignment = alignment, .window = 40}), wide, dtype);
    check_on_gpu(attending({.causal = true, .alignment = alignment}),
                 random_arrays({{1, 133, 2, 8}, {1, 70, 2, 8}, {1, 70, 2, 8}}), dtype);
  }
}

TEST_CASE("attention reads no more of a cache than is filled") {
  const std::int64_t queries = GENERATE(1, 66);
  const Arrays x = random_arrays({{1, queries, 4, 8}, {1, 200, 2, 8}, {1, 200, 2, 8}});
  const auto filled = [](const Array& cache) { return slice(cache, 1, {0, 131}); };
  const auto spoilt = [](const Array& cache) {
    return where(reshape(arange(200) < 131, {200, 1, 1}), cache, NAN);
  };
  const Array expected =
      attending({.causal = true, .alignment = CausalAlignment::bottom_right, .window = 100})(
          converted({x[0], filled(x[1]), filled(x[2])}, DType::float64, cpu()));
  const Array result =
      attending({.causal = true, .window = 100, .key_length = full({}, 131, {DType::int64})})(
          converted({x[0], spoilt(x[1]), spoilt(x[2])}, DType::float32, gpu()));
  CHECK(testing::relative_error(result, astype(expected, DType::float32)) < 1e-5);
}

TEST_CASE("cuDNN gets 16-bit attention, and a wrong result sends it to the tiled kernels") {
  const Arrays x = random_arrays({{1, 9, 2, 8}, {1, 9, 1, 8}, {1, 9, 1, 8}});
  const auto step = compile(attending({.causal = true}));
  step(converted(x, DType::float16, gpu()));
  CHECK_THAT(step.dump(), ContainsSubstring("cudnn") && !ContainsSubstring("copy"));
  step(converted(x, DType::float32, gpu()));
  CHECK_THAT(step.dump(), !ContainsSubstring("cudnn"));

  const std::size_t failures = failed_trials();
  simulated_libraries.wrong_algorithms = 1;
  simulated_libraries.may_fail_trials = true;
  check_on_gpu(attending({.causal = true, .scale = 0.3}), x, DType::bfloat16);
  CHECK(failed_trials() == failures + 2);
  simulated_libraries.wrong_algorithms = 0;
}

TEST_CASE("layer norm, RMS norm and a bias have the right gradients, also over many rows") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  for (const Shape& shape : {Shape{3, 700, 12}, Shape{2, 3, 9001}}) {
    const Arrays x = random_arrays({shape, {shape[-1]}, {shape[-1]}, {5, shape[-1]}, {5}});
    check_on_gpu([](const Arrays& in) { return linear(layer_norm(in[0] + 2, in[1], in[2]), in[3], in[4]); },
                 x, dtype);
    check_on_gpu([](const Arrays& in) { return rms_norm(in[0] + 2, in[1]); }, {x[0], x[1]}, dtype);
  }
}

TEST_CASE("a compiled step of a transformer learns as an eager one does, with its sums and casts fused") {
  use_simulated_grid();
  const DType precision = GENERATE(DType::float32, DType::bfloat16);
  const auto train = [&](Device device, bool compiled) {
    seed(1);
    const OnDevice there(device);
    models::Gpt model(70, 40, {.layers = 2, .width = 16, .heads = 2});
    optim::Sgd sgd(model.parameters(), {.learning_rate = 0.5}, {.clip_norm = 10});
    const auto weights = [&] {
      Arrays all;
      for (const nn::Parameter& each : model.parameters()) all.push_back(reshape(detach(each.value), {-1}));
      return concatenate(all);
    };
    const Array before = weights();
    const auto step = [&](const Array& tokens) {
      const MixedPrecision mixed(precision);
      sgd.minimize(model.loss(tokens, flip(tokens, 1)));
    };
    const auto plan = compile(step);
    for (int i = 0; i < 2; ++i) {
      const Array tokens = reshape(remainder(arange(600) * (11 + i), 70), {15, 40});
      compiled ? plan(tokens) : step(tokens);
    }
    if (compiled)
      CHECK_THAT(plan.dump(), ContainsSubstring(", float32}(") && !ContainsSubstring("= transpose"));
    return weights() - before;
  };
  const Array expected = train(cpu(), false);
  for (const bool compiled : {false, true})
    CHECK(testing::relative_error(train(gpu(), compiled), expected) <
          (precision == DType::float32 ? 1e-4 : 3e-2));
}

TEST_CASE("padding the classes changes neither the loss, its gradients nor the labels that are refused") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const Arrays x = random_arrays({{9, 16}, {70, 16}, {70}});
  const auto loss_with = [](const Array& labels) {
    return [=](const Arrays& in) {
      return linear_cross_entropy(in[0], in[1], to_device(labels, in[0].device()),
                                  {.ignored_label = 5, .bias = in[2]});
    };
  };
  check_on_gpu(loss_with((arange(9) * 8) + 5), x, dtype);
  CHECK_THROWS_WITH(
      (std::ignore = loss_with((arange(9) * 8) + 6)(converted(x, dtype, gpu())).item<float>(), wait_all()),
      ContainsSubstring("the label 70 is not one of the 70 classes"));
}

}  // namespace
}  // namespace sluice::detail::cuda
