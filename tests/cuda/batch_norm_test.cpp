// The batch-norm kernels against plain loops in double precision.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "ops/normalization/batch_norm.h"
#include "tests/cuda/simulate.h"
#include "tests/support/scoped_variable.h"

namespace sluice::detail::cuda::batch_norm_test {
namespace {

constexpr double kMomentum = 0.9;
constexpr double kEpsilon = 2e-5;

/// One stage and two, one lane and four, whole tiles and not, in each layout.
std::vector<Tensor> images() {
  std::vector<Tensor> all{noise({2, 1}), noise({50, 7}), noise({3000, 8}), noise({4, 6, 11}),
                          noise({2, 16, 3, 3}).in(Layout::blocked8)};
  for (const Shape& shape :
       {Shape{2, 4, 3, 3}, Shape{9, 3, 28, 28}, Shape{8, 16, 14, 14}, Shape{13, 44, 7, 7}}) {
    all.push_back(noise(shape, -1, 3));
    all.push_back(noise(shape, -1, 3).in(Layout::channels_last));
  }
  return all;
}

/// Calls `visit(element, channel)` for each element.
template <typename Visit>
void for_each_element(const Tensor& x, const Visit& visit) {
  const Shape& shape = x.type.shape;
  const std::int64_t pixels = x.size() / (shape[0] * shape[1]);
  for (std::int64_t i = 0; i < x.size(); ++i) visit(i, i / pixels % shape[1]);
}

struct Layer {
  Tensor x;
  Shape channels{x.type.shape[1]};
  double count = static_cast<double>(x.size()) / static_cast<double>(channels[0]);
  Tensor gamma = noise(channels, -2, 2);
  Tensor beta = noise(channels);
  Tensor running_mean = noise(channels);
  Tensor running_variance = noise(channels, 1, 2);

  [[nodiscard]] Outcome train(bool relu) const {
    return simulate(BatchNormTrain(kMomentum, kEpsilon, {.relu = relu}),
                    {x, gamma, beta, running_mean, running_variance});
  }

  [[nodiscard]] std::vector<Tensor> plain_train(bool relu) const {
    Tensor mean = filled(channels);
    Tensor variance = filled(channels);
    for_each_element(x, [&](auto i, auto c) { mean[c] += x[i] / count; });
    for_each_element(x, [&](auto i, auto c) { variance[c] += (x[i] - mean[c]) * (x[i] - mean[c]) / count; });
    std::vector<Tensor> results{x, filled({2, channels[0]}), running_mean, running_variance};
    for_each_element(x, [&](auto i, auto c) {
      const double y = (gamma[c] * (x[i] - mean[c]) / std::sqrt(variance[c] + kEpsilon)) + beta[c];
      results[0][i] = relu ? std::max(y, 0.0) : y;
    });
    for (std::int64_t c = 0; c < channels[0]; ++c) {
      results[1][c] = mean[c];
      results[1][channels[0] + c] = 1 / std::sqrt(variance[c] + kEpsilon);
      results[2][c] = std::lerp(mean[c], running_mean[c], kMomentum);
      results[3][c] = std::lerp(variance[c] * count / (count - 1), running_variance[c], kMomentum);
    }
    return results;
  }

  [[nodiscard]] std::vector<Tensor> plain_backward(const Tensor& dy, const Tensor& moments, Tensor dx) const {
    const auto normalized = [&](auto i, auto c) { return (x[i] - moments[c]) * moments[channels[0] + c]; };
    Tensor dgamma = filled(channels);
    Tensor dbeta = filled(channels);
    for_each_element(x, [&](auto i, auto c) {
      dgamma[c] += dy[i] * normalized(i, c);
      dbeta[c] += dy[i];
    });
    for_each_element(x, [&](auto i, auto c) {
      dx[i] += gamma[c] * moments[channels[0] + c] *
               (dy[i] - ((dbeta[c] + (normalized(i, c) * dgamma[c])) / count));
    });
    return {dx, dgamma, dbeta};
  }
};

void check_all_close(const Outcome& outcome, const std::vector<Tensor>& expected, double tolerance) {
  REQUIRE(outcome.outputs.size() == expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) check_close(outcome.outputs[i], expected[i], tolerance);
}

void check_keeps_layout(const Outcome& outcome, const Tensor& x) {
  if (x.type.layout == Layout::blocked8) return;
  CHECK(outcome.conversions == 0);
  CHECK(outcome.outputs[0].type.layout == x.type.layout);
}

TEST_CASE("batch norm in training") {
  for (const Tensor& x : images()) {
    for (const bool relu : {false, true}) {
      CAPTURE(to_string(x.type), relu);
      const Layer layer{x};
      const Outcome outcome = layer.train(relu);
      check_all_close(outcome, layer.plain_train(relu), 1e-5);
      check_keeps_layout(outcome, x);
    }
  }
}

TEST_CASE("batch norm's gradient, through the very elements that the rectifier let pass") {
  for (const Tensor& x : images()) {
    for (const bool relu : {false, true}) {
      CAPTURE(to_string(x.type), relu);
      const Layer layer{x};
      const Outcome forward = layer.train(relu);
      const Tensor& moments = forward.outputs[1];
      const Tensor dy = noise(x.type.shape).in(x.type.layout);
      const Tensor addend = noise(x.type.shape).in(x.type.layout);
      Tensor passed = dy;
      for (std::int64_t i = 0; relu && i < dy.size(); ++i) passed[i] = forward.outputs[0][i] > 0 ? dy[i] : 0;

      const BatchNormBackward backward(relu ? ReluMask::recomputed : ReluMask::none);
      check_all_close(simulate(backward, {dy, x, layer.gamma, layer.beta, moments}),
                      layer.plain_backward(passed, moments, filled(x.type.shape)), 1e-4);
      const Outcome added = simulate(backward, {dy, x, layer.gamma, layer.beta, moments, addend});
      check_all_close(added, layer.plain_backward(passed, moments, addend), 1e-4);
      check_keeps_layout(added, x);
    }
  }
}

TEST_CASE("batch norm, a sum and a rectifier in one, in both directions and once again") {
  for (const Tensor& x : images()) {
    CAPTURE(to_string(x.type));
    const Layer layer{x};
    const Tensor addend = noise(x.type.shape).in(x.type.layout);
    std::vector<Tensor> expected = layer.plain_train(false);
    for (std::int64_t i = 0; i < x.size(); ++i) expected[0][i] = std::max(expected[0][i] + addend[i], 0.0);
    const Outcome forward =
        simulate(BatchNormTrain(kMomentum, kEpsilon, {.relu = true}),
                 {x, layer.gamma, layer.beta, layer.running_mean, layer.running_variance, addend});
    check_all_close(forward, expected, 1e-5);
    const Tensor& y = forward.outputs[0];
    const Tensor& moments = forward.outputs[1];
    check_close(
        simulate(BatchNormRemat(Epilogue{.relu = true}), {x, layer.gamma, layer.beta, moments, addend})
            .outputs[0],
        y, 0);

    const Tensor dy = noise(x.type.shape).in(x.type.layout);
    Tensor passed = dy;
    for (std::int64_t i = 0; i < dy.size(); ++i) passed[i] = y[i] > 0 ? dy[i] : 0;
    expected = layer.plain_backward(passed, moments, filled(x.type.shape));
    expected.push_back(passed);
    const Outcome backward =
        simulate(BatchNormBackward(ReluMask::from_output), {dy, x, layer.gamma, y, moments});
    check_all_close(backward, expected, 1e-4);
    CHECK(forward.launches + backward.launches == 2);
  }
}

TEST_CASE("the variance survives a mean ten thousand times the spread") {
  for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
    const Layer layer{noise({16, 4, 28, 28}, 9999, 10001).in(layout)};
    check_close(layer.train(false).outputs[1], layer.plain_train(false)[1], 1e-4);
  }
}

TEST_CASE("the batch norm of ResNet-110's first stage is right at full size, in one launch") {
  const Layer layer{noise({128, 16, 28, 28}).in(Layout::channels_last)};
  const Outcome outcome = layer.train(true);
  check_all_close(outcome, layer.plain_train(true), 1e-5);
  CHECK(outcome.launches == 1);
}

TEST_CASE("batch norm in 16 bits, with eight channels to a thread or one") {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const Shape& shape :
         {Shape{2, 8, 3, 3}, Shape{16, 16, 14, 14}, Shape{9, 72, 7, 7}, Shape{9, 12, 7, 7}}) {
      const auto image = [&] { return noise(shape, -1, 3).as(dtype).in(Layout::channels_last); };
      const Layer layer{image()};
      CAPTURE(to_string(layer.x.type));
      const Outcome forward = layer.train(false);
      const std::vector<Tensor> expected = layer.plain_train(false);
      check_all_close(forward, expected, 5e-3);
      const Tensor& moments = forward.outputs[1];
      check_close(moments, expected[1]);
      const Tensor dy = image();
      const Tensor addend = image();
      check_all_close(simulate(BatchNormBackward(), {dy, layer.x, layer.gamma, layer.beta, moments, addend}),
                      layer.plain_backward(dy, moments, addend), 5e-3);
    }
  }
}

TEST_CASE("a residual sum inside batch norm has the bits of a sum and then a batch norm") {
  for (const Tensor& x : images()) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      CAPTURE(to_string(x.type), dtype);
      const Tensor first = x.as(dtype);
      const Tensor second = noise(x.type.shape).as(dtype).in(x.type.layout);
      Tensor sum = first;
      for (std::int64_t i = 0; i < sum.size(); ++i) sum[i] = static_cast<float>(first[i] + second[i]);
      const Layer layer{sum.as(dtype)};
      std::vector<Tensor> expected = layer.train(true).outputs;
      expected.push_back(layer.x);
      const Outcome fused =
          simulate(AddBatchNorm(BatchNormTrain(kMomentum, kEpsilon, {.relu = true})),
                   {first, layer.gamma, layer.beta, layer.running_mean, layer.running_variance, second});
      check_all_close(fused, expected, 0);
      CHECK(fused.launches == 1);
    }
  }
}

TEST_CASE("batch norm has the same bits in two launches, and is right without shuffles") {
  const Layer layer{noise({32, 16, 14, 14}, -1, 3).in(Layout::channels_last)};
  const Outcome cooperative = layer.train(true);
  const auto without = [&](const char* path) {
    const testing::ScopedVariable disabled("SLUICE_DISABLE_FAST_PATHS", path);
    return layer.train(true);
  };
  const Outcome in_two = without("cooperative");
  CHECK(cooperative.launches == 1);
  CHECK(in_two.launches == 2);
  check_all_close(in_two, cooperative.outputs, 0);
  check_all_close(without("shuffles"), layer.plain_train(true), 1e-5);
}

TEST_CASE("a scale and a shift for each channel") {
  for (const Tensor& x : images()) {
    for (const bool relu : {false, true}) {
      const Layer layer{x};
      Tensor expected = x;
      for_each_element(x, [&](auto i, auto c) {
        const double y = (x[i] * layer.gamma[c]) + layer.beta[c];
        expected[i] = relu ? std::max(y, 0.0) : y;
      });
      const Outcome outcome = simulate(ChannelAffine(Epilogue{.relu = relu}), {x, layer.gamma, layer.beta});
      check_close(outcome.outputs[0], expected);
      check_keeps_layout(outcome, x);
    }
  }
}

}  // namespace
}  // namespace sluice::detail::cuda::batch_norm_test
