// What the table cannot express: ties, state that an operator updates, and updates themselves.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/eager.h"
#include "ops/optimizer/sgd.h"
#include "tests/ops/reference/reference.h"
#include "tests/support/arrays.h"

namespace sluice::testing::special_test {
namespace {

reference::Tensor download(const Array& array) {
  reference::Tensor tensor(array.shape());
  std::ranges::copy(values(array), tensor.values.begin());
  return tensor;
}

TEST_CASE("equal maxima share the gradient of max, and the first takes that of max pooling") {
  const Array x = parameter(array({1, 7, 7, 2}, {1, 1, 2, 2}));
  CHECK(values(grad(max(x), {x})[0]) == Floats{0, 0.5F, 0.5F, 0});
  CHECK(values(grad(sum(max_pool2d(x)), {x})[0]) == Floats{0, 1, 0, 0});
}

TEST_CASE("a row of zeros has the norm 0 and passes no gradient, and normalises to zeros") {
  const Array x = parameter(array({0, 0, 0, 4}, {2, 2}));
  const Array lengths = norm(x, {.axes = {1}});
  CHECK(values(lengths) == Floats{0, 4});
  CHECK(values(grad(sum(lengths), {x})[0]) == Floats{0, 0, 0, 1});
  CHECK(values(normalize(x)) == Floats{0, 0, 0, 1});
}

TEST_CASE("relu passes no gradient at zero") {
  const Array x = parameter(array({-1, 0, 1}, {3}));
  CHECK(values(grad(sum(relu(x)), {x})[0]) == Floats{0, 0, 1});
}

TEST_CASE("in_top_k misses on a label that is no class, or whose score is NaN") {
  const Array scores = broadcast_to(array({1, std::nanf(""), 3}, {3}), {6, 3});
  CHECK(values(in_top_k(scores, array({2, 1, 3, -1, 0.5F, std::nanf("")}, {6}), 3)) ==
        Floats{1, 0, 0, 0, 0, 0});
}

TEST_CASE("cross entropy allows classes that are ruled out") {
  const Array logits = parameter(array({0, -HUGE_VALF, 0}, {1, 3}));
  const Array loss = cross_entropy(logits, array({2}, {1}));
  CHECK(relative_error(values(loss), {std::log(2.0)}) < 1e-6);
  CHECK(relative_error(values(grad(loss, {logits})[0]), {0.5, 0, -0.5}) < 1e-6);
}

TEST_CASE("a sum of millions of values loses no precision") {
  CHECK(relative_error(values(mean(full({3000, 1000}, 0.1))), {0.1}) < 1e-6);
  CHECK(relative_error(values(mean(full({100000, 2}, 0.1), {.axes = {0}})), {0.1, 0.1}) < 1e-5);
}

TEST_CASE("batch norm blends the batch's mean and unbiased variance into its running statistics") {
  Generator generator(1);
  for (const Shape& shape : std::vector<Shape>{{5, 3}, {2, 20, 7}, {3, 32, 5, 4}, {16, 16, 28, 28}}) {
    for (const auto layout :
         {detail::Layout::row_major, detail::Layout::channels_last, detail::Layout::blocked16}) {
      CAPTURE(shape, layout);
      const Shape channels{shape[1]};
      const BatchNormState state{ones(channels), zeros(channels), generator.array(channels),
                                 full(channels, 0.5)};
      reference::Tensor expected_mean = download(state.running_mean);
      reference::Tensor expected_variance = 0.5;
      for (const double centre : {3.0, -100.0}) {
        const Array x = detail::in_layout(generator.array(shape) + centre, layout, Where::current());
        batch_norm(x, state, {.momentum = 0.75});
        batch_norm(x, state, {.training = false});

        const reference::Tensor rows = reshape(download(x), {shape[0], shape[1], -1});
        const reference::Tensor batch_mean = mean(rows, {.axes = {0, 2}});
        const reference::Tensor squares = sum(square(rows - reshape(batch_mean, {-1, 1})), {.axes = {0, 2}});
        const std::int64_t count = shape.size() / shape[1];
        expected_mean = (0.75 * expected_mean) + (0.25 * batch_mean);
        expected_variance = (0.75 * expected_variance) + (0.25 * squares / static_cast<double>(count - 1));
        CHECK(relative_error(values(state.running_mean), expected_mean.values) < 1e-6);
        CHECK(relative_error(values(state.running_variance), expected_variance.values) < 1e-5);
      }
    }
  }
}

TEST_CASE("batch norm's variance survives an outlier in the first place") {
  Generator generator(1);
  Floats drawn = values(generator.array({128, 1, 28, 28}));
  drawn[0] = 300;
  const Array x = array(drawn, {128, 1, 28, 28});
  const reference::Tensor expected = batch_norm(download(x), {1, 0, 0, 1});
  CHECK(relative_error(values(batch_norm(x, {ones({1}), zeros({1}), zeros({1}), ones({1})})),
                       expected.values) < 1e-4);
}

TEST_CASE("batch norm turns a constant channel into beta") {
  const BatchNormState state{ones({2}), array({1, 2}, {2}), zeros({2}), ones({2})};
  CHECK(values(batch_norm(full({3, 2}, 1234.5), state)) == Floats{1, 2, 1, 2, 1, 2});
}

TEST_CASE("the SGD kernel follows MXNet's formula, unless its gate is NaN") {
  Generator generator(1);
  for (const std::int64_t size : {1, 37, 70001}) {
    for (const bool nesterov : {false, true}) {
      CAPTURE(size, nesterov);
      const Array weight = generator.array({size});
      const Array velocity = generator.array({size});
      const Array gradient = generator.array({size});
      const reference::Tensor descent = 0.25 * (download(gradient) + (0.125 * download(weight)));
      const reference::Tensor new_velocity = (0.75 * download(velocity)) - descent;
      const reference::Tensor new_weight =
          download(weight) + (nesterov ? (0.75 * new_velocity) - descent : new_velocity);
      for (const double gate : {1.0, std::nan("")}) {
        detail::apply_into(
            detail::SgdUpdate({.momentum = 0.75F, .weight_decay = 0.125F, .nesterov = nesterov}),
            {weight, velocity, gradient, full({}, 0.25), full({}, gate)}, {weight, velocity});
        CHECK(relative_error(values(weight), new_weight.values) < 1e-6);
        CHECK(relative_error(values(velocity), new_velocity.values) < 1e-6);
      }
    }
  }
}

}  // namespace
}  // namespace sluice::testing::special_test
