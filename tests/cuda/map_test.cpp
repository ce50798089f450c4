// The kernels in which a thread makes its elements alone, against plain loops.
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <utility>

#include "ops/comm/flat.h"
#include "ops/core/primitives.h"
#include "ops/creation/fill.h"
#include "ops/elementwise/elementwise.h"
#include "ops/optimizer/sgd.h"
#include "ops/pooling/pooling.h"
#include "ops/random/philox.h"
#include "ops/random/random.h"
#include "tests/cuda/simulate.h"

namespace sluice::detail::cuda::map_test {
namespace {

using enum Layout;

/// Around the edges of a pack and of a block.
constexpr std::array<std::int64_t, 7> kSizes{1, 3, 4, 257, 1023, 1024, 1030};

double plain(UnaryFunction function, double x) {
  const std::array results{-x, x * x, std::sqrt(x), std::exp(x), std::log(x), std::tanh(x), std::max(x, 0.0)};
  return results.at(static_cast<std::size_t>(function));
}

double plain(BinaryFunction function, double a, double b) {
  const std::array results{
      a + b, a - b, a * b, a / b, std::max(a, b), std::min(a, b), a >= b ? 1.0 : 0.0, b > 0 ? a : 0.0};
  return results.at(static_cast<std::size_t>(function));
}

template <typename Function>
std::vector<Function> up_to(Function last) {
  std::vector<Function> functions;
  for (int i = 0; i <= static_cast<int>(last); ++i) functions.push_back(static_cast<Function>(i));
  return functions;
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  Tensor result = filled(shape);
  for (std::int64_t i = 0; i < result.size(); ++i)
    result[i] = x[element_at(indices_of(i, shape), x.type.shape)];
  return result;
}

TEST_CASE("fill writes every element, in both types") {
  for (const std::int64_t size : kSizes) {
    check_close(simulate(Fill({{size}, DType::float32}, 2.5), {}).outputs[0], filled({size}, 2.5), 0);
    check_close(simulate(Fill({{size}, DType::int64}, -0x1p40), {}).outputs[0], filled({size}, -0x1p40), 0);
  }
}

TEST_CASE("a draw is Philox's sequence for the key's seed and the draw's place") {
  for (const Distribution distribution : {Distribution::uniform, Distribution::normal}) {
    for (const std::int64_t size : kSizes) {
      std::vector<float> expected(static_cast<std::size_t>(size));
      for (std::int64_t block = 0; 4 * block < size; ++block) {
        random_block(distribution == Distribution::normal, 7, 42, block, size, expected.data());
      }
      check_close(simulate(Random(distribution, {size}, 2), {tensor({2}, {7, 40}, DType::int64)}).outputs[0],
                  tensor({size}, {expected.begin(), expected.end()}));
    }
  }
}

TEST_CASE("functions of one array") {
  for (const std::int64_t size : kSizes) {
    Tensor x = noise({size}, -2, 2);
    x[size / 2] = 0.5;
    const auto mapped = [&](const auto& function) {
      Tensor result = x;
      for (double& value : result.values) value = function(value);
      return result;
    };
    for (const auto function : up_to(UnaryFunction::relu)) {
      check_close(simulate(Unary(function), {x}).outputs[0],
                  mapped([&](double v) { return plain(function, v); }));
    }
    for (const auto function : up_to(BinaryFunction::relu_backward)) {
      check_close(simulate(BinaryWithNumber(function, 0.5F, false), {x}).outputs[0],
                  mapped([&](double v) { return plain(function, v, 0.5); }));
      check_close(simulate(BinaryWithNumber(function, 0.5F, true), {x}).outputs[0],
                  mapped([&](double v) { return plain(function, 0.5, v); }));
    }
  }
}

TEST_CASE("functions of two arrays broadcast, in any mix of layouts") {
  const Shape images{3, 5, 6, 7};
  const std::vector<std::pair<Tensor, Tensor>> cases{
      {noise({}), noise({})},
      {whole_noise({1030}, 3), whole_noise({1030}, 3)},
      {noise({300, 1}), noise({7})},
      {noise({}), noise({9, 31})},
      {noise(images).in(channels_last), noise(images).in(channels_last)},
      {noise(images), noise(images).in(channels_last)},
      {noise(images).in(channels_last), noise({5, 1, 1})},
      {noise({1, 5, 6, 7}).in(channels_last), noise(images)},
  };
  for (const auto& [a, b] : cases) {
    for (const auto function : up_to(BinaryFunction::relu_backward)) {
      const Tensor result = simulate(Binary(function), {a, b}).outputs[0];
      Tensor expected = broadcast(a, result.type.shape);
      const Tensor right = broadcast(b, result.type.shape);
      for (std::int64_t i = 0; i < expected.size(); ++i) expected[i] = plain(function, expected[i], right[i]);
      check_close(result, expected);
    }
  }
}

TEST_CASE("element-wise kernels keep the channels last") {
  const Tensor x = noise({2, 3, 4, 5}).in(channels_last);
  for (const Outcome& outcome :
       {simulate(Unary(UnaryFunction::relu), {x}), simulate(Binary(BinaryFunction::add), {x, x}),
        simulate(BinaryWithNumber(BinaryFunction::add, 1, false), {x}), simulate(Cast(DType::int64), {x})}) {
    CHECK(outcome.conversions == 0);
    CHECK(outcome.outputs[0].type.layout == channels_last);
  }
}

TEST_CASE("a copy goes from any layout to any other in one launch") {
  for (const DType dtype : {DType::float32, DType::int64}) {
    for (const Shape& shape :
         {Shape{2, 48, 5, 7}, Shape{3, 16, 1, 3}, Shape{2, 64, 8, 8}, Shape{16, 16, 3, 3}}) {
      const Tensor x = whole_noise(shape, 1 << 20, dtype);
      for (const Layout from : {row_major, channels_last, blocked8, blocked16}) {
        for (const Layout to : {row_major, channels_last, blocked8, blocked16}) {
          const Outcome outcome = simulate(Copy(shape, to), {x.in(from)});
          check_close(outcome.outputs[0], x, 0);
          CHECK((outcome.outputs[0].type.layout == to && outcome.conversions == 0 && outcome.launches == 1));
        }
      }
    }
  }
}

TEST_CASE("a copy broadcasts") {
  const Shape shape{3, 9, 4, 5};
  for (const Tensor& x :
       {noise({}), noise({9, 1, 1}), noise({3, 1, 4, 1}), noise({1, 9, 4, 5}).in(channels_last)}) {
    for (const Layout to : {row_major, channels_last}) {
      check_close(simulate(Copy(shape, to), {x}).outputs[0], broadcast(x, shape), 0);
    }
  }
}

TEST_CASE("a cast rounds towards zero and clamps") {
  check_close(simulate(Cast(DType::int64), {tensor({5}, {1.75, -1.75, NAN, 1e30, -1e30})}).outputs[0],
              tensor({5}, {1, -1, 0, 0x1p63, -0x1p63}), 0);
  const Tensor whole = whole_noise({700}, 1000, DType::int64);
  check_close(simulate(Cast(DType::float32), {whole}).outputs[0], whole, 0);
}

TEST_CASE("SGD follows MXNet's formula, unless the gate is NaN") {
  for (const bool nesterov : {false, true}) {
    for (const std::int64_t size : kSizes) {
      const SgdUpdate update({.momentum = 0.75F, .weight_decay = 0.125F, .nesterov = nesterov});
      const Tensor weight = noise({size});
      const Tensor velocity = noise({size});
      const Tensor gradient = noise({size});
      Tensor new_weight = weight;
      Tensor new_velocity = velocity;
      for (std::int64_t i = 0; i < size; ++i) {
        const double descent = 0.5 * (gradient[i] + (0.125 * weight[i]));
        new_velocity[i] = (0.75 * velocity[i]) - descent;
        new_weight[i] += nesterov ? (0.75 * new_velocity[i]) - descent : new_velocity[i];
      }
      const Outcome open = simulate(update, {weight, velocity, gradient, filled({}, 0.5), filled({}, 2)});
      check_close(open.outputs[0], new_weight);
      check_close(open.outputs[1], new_velocity);
      const Outcome shut = simulate(update, {weight, velocity, gradient, filled({}, 0.5), filled({}, NAN)});
      check_close(shut.outputs[0], weight, 0);
      check_close(shut.outputs[1], velocity, 0);
    }
  }
}

TEST_CASE("SGD reads a gradient as cuDNN writes it: channels-last, and in 16 bits") {
  const SgdUpdate update({.momentum = 0, .weight_decay = 0, .nesterov = false});
  for (const Shape& shape : {Shape{16, 16, 3, 3}, Shape{5, 3, 7, 1}, Shape{6, 7, 1, 1}}) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      const Tensor weight = noise(shape);
      const Tensor gradient = noise(shape).as(dtype).in(channels_last);
      Tensor expected = weight;
      for (std::int64_t i = 0; i < weight.size(); ++i) expected[i] -= 0.5 * gradient[i];
      const Outcome outcome =
          simulate(update, {weight, filled(shape), gradient, filled({}, 0.5), filled({}, 1)});
      check_close(outcome.outputs[0], expected);
      CHECK(outcome.conversions == 0);
    }
  }
}

PoolAxis pool_axis(std::int64_t input, std::int64_t window, std::int64_t stride, std::int64_t padding) {
  return {input, ((input + (2 * padding) - window) / stride) + 1, window, stride, padding};
}

/// The elements of x in the window of an element of y.
std::vector<std::int64_t> window_of(std::int64_t element, const PoolWindows& windows, const Shape& x,
                                    const Shape& y) {
  const auto at = indices_of(element, y);
  std::vector<std::int64_t> members;
  for (std::int64_t i = 0; i < windows.rows.window; ++i) {
    for (std::int64_t j = 0; j < windows.columns.window; ++j) {
      const std::int64_t row = (at[2] * windows.rows.stride) - windows.rows.padding + i;
      const std::int64_t column = (at[3] * windows.columns.stride) - windows.columns.padding + j;
      if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
      members.push_back(element_at({at[0], at[1], row, column}, x));
    }
  }
  return members;
}

TEST_CASE("pooling, both kinds and both ways") {
  const std::vector<PoolWindows> cases{
      {pool_axis(8, 2, 2, 0), pool_axis(8, 2, 2, 0)},
      {pool_axis(9, 3, 2, 1), pool_axis(7, 2, 1, 1)},   // overlapping and padded
      {pool_axis(10, 2, 3, 0), pool_axis(6, 1, 4, 0)},  // with gaps
      {pool_axis(7, 7, 7, 0), pool_axis(7, 7, 7, 0)},   // global
  };
  for (const PoolWindows& windows : cases) {
    const Shape images{2, 16, windows.rows.input, windows.columns.input};
    const Shape pooled{2, 16, windows.rows.output, windows.columns.output};
    const auto area = static_cast<double>(windows.rows.window * windows.columns.window);
    const Tensor x = whole_noise(images, 4);
    const Tensor v = noise(images);
    const Tensor dy = noise(pooled);
    Tensor average = filled(pooled);
    Tensor average_back = filled(images);
    Tensor maximum = filled(pooled);
    Tensor maximum_back = filled(images);
    for (std::int64_t i = 0; i < dy.size(); ++i) {
      const std::vector<std::int64_t> members = window_of(i, windows, images, pooled);
      std::int64_t best = members.front();
      for (const std::int64_t member : members) {
        average[i] += x[member] / area;
        average_back[member] += dy[i] / area;
        if (x[member] > x[best]) best = member;
      }
      maximum[i] = v[best];
      maximum_back[best] += dy[i];
    }
    for (const Layout layout : {row_major, channels_last, blocked8}) {
      check_close(simulate(Pool(PoolKind::average, false, windows), {x.in(layout)}).outputs[0], average);
      check_close(simulate(Pool(PoolKind::average, true, windows), {dy.in(layout)}).outputs[0], average_back);
      check_close(simulate(Pool(PoolKind::max, false, windows), {v, x.in(layout)}).outputs[0], maximum, 0);
      const Outcome back = simulate(Pool(PoolKind::max, true, windows), {dy, x.in(layout)});
      check_close(back.outputs[0], maximum_back);
      CHECK(back.outputs[0].type.layout == layout);
    }
  }
}

TEST_CASE("the gradient of a global pool has its channels last") {
  const PoolWindows global{pool_axis(7, 7, 7, 0), pool_axis(7, 7, 7, 0)};
  CHECK(simulate(Pool(PoolKind::average, true, global), {noise({2, 4, 1, 1})}).outputs[0].type.layout ==
        channels_last);
}

TEST_CASE("flat buffers are unpacked, and codes stand for their values") {
  const Tensor flat = noise({192});
  const Outcome parts = simulate(UnpackFlat({{3, 23}, {5}}), {flat});
  check_close(parts.outputs[0], tensor({3, 23}, {flat.values.begin(), flat.values.begin() + 69}), 0);
  check_close(parts.outputs[1], tensor({5}, {flat.values.begin() + 128, flat.values.begin() + 133}), 0);
  const Tensor front = noise({64});
  Values both = front.values;
  both.insert(both.end(), flat.values.begin(), flat.values.end());
  check_close(simulate(PackFlat(), {front, flat}).outputs[0], tensor({256}, both), 0);

  // Only the first 16 elements of each 32 are sent, so that a word of codes fits a double.
  const Codec codec{.kind = Codec::Kind::two_bit, .threshold = 0.5, .step = 0.5};
  Tensor values = noise({64});
  Tensor sent = filled({64});
  Tensor left = filled({64});
  for (std::int64_t i = 0; i < 64; ++i) {
    if (i % 32 >= 16) values[i] = 0;
    if (std::abs(values[i] + 0.25) >= 0.5) sent[i] = std::copysign(0.5, values[i] + 0.25);
    left[i] = values[i] + 0.25 - sent[i];
  }
  const Outcome encoded = simulate(Encode(codec, {0, 64}), {values, filled({64}, 0.25)});
  check_close(encoded.outputs[1], left);
  check_close(simulate(Decode(codec, {0, 64}), {values, encoded.outputs[0]}).outputs[0], sent, 0);
}

}  // namespace
}  // namespace sluice::detail::cuda::map_test
