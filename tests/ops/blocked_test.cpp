// The CPU's matmul, attention and convolution work in blocks. These calls span several, and end inside one.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include <catch2/generators/catch_generators.hpp>
#include "ops/kernel/elements.h"
#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

/// Their sums are exact in any order.
Array small_integers(const Shape& shape) { return astype(randint(-3, 4, shape), DType::float32); }

/// Counts the elements of a sample, the first and the last among them, that differ from `finish(sum, place)`
/// where the sum is that of a·b.
template <typename Finish>
int mistakes(const Array& result, const Array& a, const Array& b, Finish finish) {
  const Floats found = values(result);
  const Floats left = values(a);
  const Floats right = values(b);
  const std::int64_t depth = b.shape()[0];
  const std::int64_t columns = b.shape()[1];
  constexpr std::int64_t kSamples = 1000;
  int count = 0;
  for (std::int64_t sample = 0; sample <= kSamples; ++sample) {
    const std::int64_t place = (result.size() - 1) * sample / kSamples;
    float sum = 0;
    for (std::int64_t k = 0; k < depth; ++k)
      sum += left[(place / columns * depth) + k] * right[(k * columns) + (place % columns)];
    if (found[place] != finish(sum, place)) ++count;
  }
  return count;
}

TEST_CASE("large products and their gradients agree with plain loops") {
  const OnDevice host(cpu());
  seed(1);
  const Array a = parameter(small_integers({731, 727}));
  const Array b = parameter(small_integers({727, 733}));
  const Array outer = small_integers({731, 733});
  const Array product = matmul(a, b);
  const std::vector<Array> gradients = grad(sum(product * outer), {a, b});
  const auto as_it_is = [](float sum, std::int64_t /*place*/) { return sum; };
  CHECK(mistakes(product, a, b, as_it_is) == 0);
  CHECK(mistakes(gradients[0], outer, transpose(b), as_it_is) == 0);
  CHECK(mistakes(gradients[1], transpose(a), outer, as_it_is) == 0);
}

TEST_CASE("a large product takes a bias, a sum and a ReLU, which keeps a NaN") {
  const OnDevice host(cpu());
  seed(2);
  const Array x = small_integers({1031, 513});
  const Array weight = small_integers({515, 513});
  const Array bias = small_integers({515});
  const Array addend = small_integers({1031, 515});
  const auto layer = compile([&](const Array& in) { return relu(linear(in, weight, bias) + addend); });
  const Floats biases = values(bias);
  const Floats addends = values(addend);
  CHECK(mistakes(layer(x), x, transpose(weight), [&](float sum, std::int64_t place) {
          return std::max(0.0F, sum + biases[place % bias.size()] + addends[place]);
        }) == 0);
  CHECK(layer.dump().find("relu=1") != std::string::npos);
  CHECK(std::isnan(sum(layer(full(x.shape(), NAN))).item<float>()));
}

TEST_CASE("products of random sizes, types and transposes are exact for small integers") {
  const OnDevice host(cpu());
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::bfloat16, DType::float16, DType::int64);
  Generator generator(3);
  seed(3);
  const auto extent = [&] { return 1 + generator.below(std::array{3, 40, 300}.at(generator.below(3))); };
  const auto stored = [&](const Array& matrix) {
    const Array typed = astype(matrix, dtype);
    return generator.below(2) == 0 ? typed : transpose(copy(transpose(typed)));
  };
  for (int round = 0; round < 40; ++round) {
    const Array a = small_integers({extent(), extent() * (1 + generator.below(4))});
    const Array b = small_integers({a.shape()[1], extent()});
    CAPTURE(dtype, a.shape(), b.shape());
    const Array product = astype(matmul(stored(a), stored(b)), DType::float32);
    CHECK(mistakes(product, a, b, [&](float sum, std::int64_t /*place*/) {
            if (dtype == DType::bfloat16)
              return detail::convert<float>(detail::convert<detail::BFloat16>(sum));
            return dtype == DType::float16 ? detail::convert<float>(detail::convert<detail::Float16>(sum))
                                           : sum;
          }) == 0);
  }
}

/// Checks a function and its gradients in `dtype` against float64, which takes other kernels.
template <typename Function>
void check_against_float64(Function function, const std::vector<Shape>& shapes, DType dtype) {
  Generator generator(4);
  std::vector<Array> operands;
  for (const Shape& shape : shapes) operands.push_back(astype(generator.array(shape), dtype));
  const auto results_in = [&](DType type) {
    std::vector<Array> typed;
    for (const Array& operand : operands) typed.push_back(parameter(astype(operand, type)));
    const Array y = function(typed);
    std::vector<Array> results =
        grad(sum(y * astype(astype(Generator(5).array(y.shape()), dtype), type)), typed);
    results.push_back(y);
    for (Array& result : results) result = astype(result, DType::float32);
    return results;
  };
  const std::vector<Array> expected = results_in(DType::float64);
  for (std::size_t i = 0; const Array& found : results_in(dtype)) {
    CAPTURE(i);
    CHECK(relative_error(found, expected[i++]) < (dtype == DType::float32 ? 5e-5 : 2e-2));
  }
}

TEST_CASE("attention in blocks agrees with its decomposition") {
  const OnDevice host(cpu());
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const auto [queries, keys, width] =
      GENERATE(std::array{1, 700, 16}, std::array{150, 150, 40}, std::array{67, 530, 7});
  const int masking = GENERATE(0, 1, 2, 3);
  CAPTURE(dtype, queries, keys, width, masking);
  AttentionOptions options{.causal = masking % 2 == 1, .alignment = CausalAlignment::bottom_right};
  if (masking == 3) options.window = 1 + (keys / 2);
  if (masking == 2) options.mask = Generator(6).array({2, 1, 1, keys}) > -0.5;
  check_against_float64([&](const std::vector<Array>& x) { return attention(x[0] * 4, x[1], x[2], options); },
                        {{2, 4, queries, width}, {2, 2, keys, width}, {2, 2, keys, width + 2}}, dtype);
}

TEST_CASE("attention reads only the filled part of a cache, with one plan for all lengths") {
  const std::int64_t queries = GENERATE(1, 5);
  const std::optional<std::int64_t> window = GENERATE(std::optional<std::int64_t>(), 40);
  const Array query = Generator(1).array({2, 4, queries, 8});
  const Array keys = Generator(2).array({2, 2, 300, 8});
  const auto step = compile([&](const Array& cache, const Array& length) {
    const NoGrad constant;
    return attention(query, cache, cache, {.causal = true, .window = window, .key_length = length});
  });
  for (const std::int64_t length : {5, 41, 257, 300}) {
    CAPTURE(queries, length);
    const Array filled = slice(keys, 2, {0, length});
    const Array cache = pad(filled, {{0, 300 - length}, {0, 0}}, {.value = NAN});
    const Array expected =
        attention(astype(query, DType::float64), filled, filled,
                  {.causal = true, .alignment = CausalAlignment::bottom_right, .window = window});
    CHECK(relative_error(step(cache, array(std::vector{length}, {})), expected) < 1e-5);
  }
  CHECK(step.plans_made() == 1);
}

TEST_CASE(
    "a linear layer with its loss agrees with float64 over several chunks, and never holds all the logits") {
  const OnDevice host(cpu());
  constexpr std::int64_t kClasses = 45000;
  const Array labels = Generator(7).labels(401, kClasses) * (Generator(8).array({401}) > 0);
  const auto loss = [&](const std::vector<Array>& x) {
    return linear_cross_entropy(x[0], x[1], labels, {.ignored_label = 0});
  };
  check_against_float64(loss, {{401, 4}, {kClasses, 4}}, GENERATE(DType::float32, DType::bfloat16));
  const auto step = compile([&](const std::vector<Array>& x) { return grad(loss(x), x); });
  step({ones({401, 4}), ones({kClasses, 4})});
  CHECK(step.memory_plan().arena < 401 * kClasses * sizeof(float) * 3 / 4);
}

TEST_CASE("convolutions of many channels agree with float64") {
  const OnDevice host(cpu());
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const auto [channels, window, stride, groups] =
      GENERATE(std::array{32, 3, 1, 1}, std::array{19, 3, 2, 1}, std::array{48, 1, 1, 2});
  CAPTURE(dtype, channels, window, stride, groups);
  const Conv2dOptions options{.stride = stride, .padding = window / 2, .groups = groups};
  check_against_float64([&](const std::vector<Array>& x) { return conv2d(x[0], x[1], options); },
                        {{3, channels, 11, 9}, {32, channels / groups, window, window}}, dtype);
}

}  // namespace
}  // namespace sluice::testing
