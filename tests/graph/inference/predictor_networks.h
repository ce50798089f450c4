// A network for the tests of predictors.
#pragma once

#include <sluice/sluice.h>

#include "tests/support/arrays.h"

namespace sluice::testing {

/// A unit whose batch norms follow its convolutions, and then one in which they come first.
struct ResidualPair : nn::Module {
  static nn::Conv2d conv(int window) {
    return nn::Conv2d(16, 16, window, {.padding = window / 2, .bias = false});
  }

  nn::Sequential& after =
      add("after", nn::Sequential(conv(3), nn::BatchNorm(16), nn::Relu(), conv(1), nn::BatchNorm(16)));
  nn::Sequential& before = add("before", nn::Sequential(nn::BatchNorm(16), nn::Relu(), conv(1),
                                                        nn::BatchNorm(16), nn::Relu(), conv(3)));

  Array forward(const Array& x) override {
    const Array y = relu(after(x) + x);
    return before(y) + y;
  }
};

/// Ten classes of colour images of any size. Its statistics are random, as if it had been trained.
inline nn::Sequential residual_network(Generator& random) {
  nn::Sequential model(nn::Conv2d(3, 16, 3, {.padding = 1}), nn::BatchNorm(16), nn::Relu(),
                       nn::MaxPool2d({.window = 3, .stride = 2, .padding = 1}), ResidualPair(),
                       nn::BatchNorm(16), nn::Relu(),
                       nn::Conv2d(16, 24, 3, {.stride = 2, .padding = 1, .groups = 2}), nn::Relu(),
                       nn::GlobalAvgPool2d(), nn::Flatten(), nn::Dropout(0.5), nn::Linear(24, 10));
  seed(random.below(1000));
  nn::initialize(model, nn::init::kaiming());  // the order in which the layers drew was the compiler's
  for (nn::Buffer& statistic : model.buffers())
    statistic.value.assign(statistic.value + (random.array(statistic.value.shape()) * 0.3));
  return model;
}

/// Eagerly. The model is left in training mode.
inline Array evaluated(nn::Module& model, const Array& x) {
  const NoGrad constant;
  model.eval();
  Array y = model(x);
  model.train();
  return y;
}

}  // namespace sluice::testing
