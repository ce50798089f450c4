// What is ignored or masked has no effect on results or gradients.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/support/arrays.h"

namespace sluice::testing::masking_test {
namespace {

using Arrays = std::vector<Array>;

/// The loss and its gradients must not change when the `hidden` elements of x do, eager or compiled.
void check_no_effect(const Array& x, const Array& hidden, const std::function<Array(const Array&)>& loss_of,
                     const Arrays& weights = {}, bool twice = true) {
  const auto results_of = [&](const Array& given) {
    Arrays by = weights;
    by.push_back(given);
    const Array loss = loss_of(given);
    Arrays results = grad(loss, by, {.differentiable = twice});
    if (twice) results.push_back(grad(sum(square(results.back())), {given})[0]);
    results.push_back(loss);
    return results;
  };
  const Arrays expected = results_of(parameter(x));
  const auto compiled = compile(results_of);
  for (const float junk : {NAN, INFINITY, -INFINITY}) {
    const Array spoilt = parameter(where(hidden, junk, x));
    for (const Arrays& results : {results_of(spoilt), compiled(spoilt)}) {
      for (std::size_t i = 0; i < results.size(); ++i) {
        CAPTURE(junk, i);
        CHECK(all(isfinite(results[i])).item<bool>());
        CHECK(relative_error(results[i], expected[i]) < 1e-4);
      }
    }
  }
}

TEST_CASE("an ignored row of logits has no effect") {
  Generator generator(1);
  const Array labels = array({2, -1, 0});
  const Array ignored = expand_dims(labels < 0, 1);
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const double smoothing : {0.0, 0.1}) {
      CAPTURE(dtype, smoothing);
      check_no_effect(astype(generator.array({3, 4}), dtype), ignored, [&](const Array& x) {
        return cross_entropy(x, labels, {.smoothing = smoothing, .ignored_label = -1});
      });
    }
  }
  check_no_effect(generator.array({3, 4}), ignored, [&](const Array& x) {
    return sum(where(labels < 0, 0, cross_entropy(x, relu(labels), {.reduction = LossReduction::none})));
  });
}

TEST_CASE("a key, a value or a query that attention hides has no effect") {
  Generator generator(1);
  const Array q = parameter(generator.array({2, 4, 3}));
  const Array k = parameter(generator.array({2, 4, 3}));
  const Array v = parameter(generator.array({2, 4, 3}));
  const Array is_real = arange(4) < array({3, 2}, {2, 1, 1});
  const Array padding = logical_not(swapaxes(is_real, 1, 2));
  for (const Array& mask : {is_real, where(is_real, 0.5, -INFINITY)}) {
    check_no_effect(k, padding, [&](const Array& x) { return sum(square(attention(q, x, v, {mask}))); },
                    {q, v});
    check_no_effect(v, padding, [&](const Array& x) { return sum(square(attention(q, k, x, {mask}))); },
                    {q, k});
  }
  const AttentionOptions blind{.mask = logical_not(padding)};
  check_no_effect(q, padding, [&](const Array& x) { return sum(square(attention(x, k, v, blind))); }, {k, v});
}

TEST_CASE("a key or a value that is not finite reaches only the queries that see it") {
  Generator generator(1);
  const Array q = parameter(generator.array({2, 4, 3}));
  const Array other = generator.array({2, 4, 3});
  const Array third = expand_dims(arange(4) == 2, 1);
  for (const AttentionOptions& options :
       {AttentionOptions{.causal = true}, AttentionOptions{.mask = tril(ones({4, 4}, {DType::boolean}))}}) {
    for (const bool as_key : {false, true}) {
      const auto attend = [&](const Array& x) {
        return attention(q, as_key ? x : other, as_key ? other : x, options);
      };
      check_no_effect(other, third, [&](const Array& x) { return sum(square(slice(attend(x), 1, {0, 2}))); },
                      {q});
      const Array in_first_sample = logical_and(third, array({1, 0}, {2, 1, 1}));
      CHECK(values(all(isnan(attend(where(in_first_sample, NAN, other))), {.axes = {2}})) ==
            Floats{0, 0, 1, 1, 0, 0, 0, 0});
    }
  }
}

TEST_CASE("padding does not reach the weights of multi-head attention") {
  Generator generator(1);
  nn::MultiHeadAttention layer(4, 2, {.bias = false});
  Arrays weights;
  for (const nn::Parameter& each : layer.parameters()) weights.push_back(each.value);
  const Array queries = generator.array({2, 3, 4});
  const Array is_real = arange(5) < array({5, 2}, {2, 1, 1, 1});
  check_no_effect(
      generator.array({2, 5, 4}), logical_not(reshape(is_real, {2, 5, 1})),
      [&](const Array& memory) { return sum(square(layer(queries, memory, memory, is_real))); }, weights);
}

TEST_CASE("the steps past a sequence's length have no effect") {
  Generator generator(1);
  const Array lengths = array(std::vector<std::int64_t>{3, 1});
  const Array padding = expand_dims(expand_dims(arange(3), 1) >= lengths, 2);
  for (const std::int64_t rows : {6, 8}) {
    const RecurrentWeights weights{parameter(generator.array({rows, 4})),
                                   parameter(generator.array({rows, 2}))};
    const auto loss_of = [&](const Array& x) {
      return sum((rows == 8 ? lstm : gru)(x, weights, {}, {lengths}, Where::current()).output);
    };
    check_no_effect(generator.array({3, 2, 4}), padding, loss_of, {weights.input, weights.hidden}, false);
  }
}

TEST_CASE("a causal mask of unequal lengths needs an alignment") {
  const auto averages = [](std::int64_t queries, std::optional<CausalAlignment> alignment) {
    return values(attention(zeros({queries, 1}), zeros({2, 1}), array({2, 4}, {2, 1}),
                            {.causal = true, .alignment = alignment}));
  };
  CHECK_THAT(error_of([&] { averages(1, {}); }), Catch::Matchers::ContainsSubstring("1 queries and 2 keys"));
  CHECK(averages(1, CausalAlignment::top_left) == Floats{2});
  CHECK(averages(1, CausalAlignment::bottom_right) == Floats{3});
  CHECK(averages(3, CausalAlignment::top_left) == Floats{2, 3, 3});
  CHECK(averages(3, CausalAlignment::bottom_right) == Floats{0, 2, 3});

  nn::MultiHeadAttention layer(4, 2, {.causal = true, .alignment = CausalAlignment::bottom_right});
  const Array x = Generator(1).array({2, 5, 4});
  CHECK(relative_error(layer(slice(x, 1, {3}), x, x), slice(layer(x), 1, {3})) < 1e-5);
}

TEST_CASE("what loses, or is overwritten, gets no gradient") {
  const Array x = parameter(array({-1, 4}));
  CHECK(values(grad(sum(sqrt(maximum(x, zeros({2})))), {x})[0]) == Floats{0, 0.25});
  const Array twice = zeros({2}, {DType::int64});
  CHECK(values(grad(sum(put_along_axis(zeros({3}), twice, x, 0)), {x})[0]) == Floats{0, 1});
  const Array rows = parameter(array({-INFINITY, -INFINITY, 0, 0}, {2, 2}));
  CHECK(values(grad(take(logsumexp(rows, {.axes = {1}}), 1), {rows})[0]) == Floats{0, 0, 0.5, 0.5});
}

TEST_CASE("an infinite logit on the side of its target has no loss") {
  const Array x = parameter(array({INFINITY, -INFINITY}));
  const Array loss = binary_cross_entropy_with_logits(x, array({1, 0}));
  CHECK(loss.item<float>() == 0);
  CHECK(values(grad(loss, {x})[0]) == Floats{0, 0});
}

}  // namespace
}  // namespace sluice::testing::masking_test
