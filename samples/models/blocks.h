// Defines the building blocks that several networks share.
#pragma once

#include <sluice/nn.h>
#include <sluice/ops.h>

#include <cstdint>

namespace sluice::models {

using Activation = Array (*)(const Array& x, Where where);

/// Returns a convolution that has no bias, and is padded to keep the image's size.
inline nn::Conv2d conv(std::int64_t channels, std::int64_t filters, int window, int stride = 1) {
  return nn::Conv2d(channels, filters, window, {.stride = stride, .padding = window / 2, .bias = false});
}

struct ConvNormOptions {
  int stride = 1;
  int groups = 1;
  /// A null pointer means no activation.
  Activation activation = relu;
  bool bias = false;
  double epsilon = 1e-5;
};

/// Applies a convolution that is padded to keep the image's size, then batch norm and an activation.
class ConvNorm : public nn::Module {
 public:
  ConvNorm(std::int64_t channels, std::int64_t filters, int window, const ConvNormOptions& options = {})
      : conv_(add("conv", nn::Conv2d(channels, filters, window,
                                     {.stride = options.stride,
                                      .padding = window / 2,
                                      .groups = options.groups,
                                      .bias = options.bias}))),
        norm_(add("bn", nn::BatchNorm(filters, {.epsilon = options.epsilon}))),
        activation_(options.activation) {}

 protected:
  Array forward(const Array& x) override {
    const Array y = norm_(conv_(x));
    return activation_ == nullptr ? y : activation_(y, caller());
  }

 private:
  nn::Module& conv_;
  nn::Module& norm_;
  Activation activation_;
};

/// Appends global average pooling, and a linear layer "fc" that produces the logits.
inline void append_classifier(nn::Sequential& net, std::int64_t channels, int classes, double dropout = 0) {
  net.append(nn::GlobalAvgPool2d());
  net.append(nn::Flatten());
  if (dropout > 0) net.append(nn::Dropout(dropout));
  net.append("fc", nn::Linear(channels, classes));
}

}  // namespace sluice::models
