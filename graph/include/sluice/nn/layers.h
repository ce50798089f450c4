// The standard layers. Their arrays are made on the default device. As in MXNet's examples, weights
// start normal with variance 2 / fan-in, and weight decay spares "bias" and "beta".
#pragma once

#include <sluice/nn/module.h>
#include <sluice/ops/convolution.h>
#include <sluice/ops/normalization.h>
#include <sluice/ops/pooling.h>

#include <cstdint>

namespace sluice::nn {

struct LinearOptions {
  bool bias = true;
};

/// Has "weight" (outputs, inputs) and "bias" (outputs).
class Linear : public Module {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs, const LinearOptions& options = {},
         Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  Array weight_;
  Array bias_;
};

struct Conv2dOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  bool bias = true;
};

/// Has "weight" (filters, channels, height, width) and "bias" (filters).
class Conv2d : public Module {
 public:
  Conv2d(std::int64_t channels, std::int64_t filters, Size2 window, const Conv2dOptions& options = {},
         Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  sluice::Conv2dOptions options_;
  Array weight_;
  Array bias_;
};

struct BatchNormOptions {
  /// See `sluice::BatchNormOptions`.
  double momentum = 0.9;
  double epsilon = 1e-5;
  /// Keeps gamma at 1, as a parameter that is not trainable.
  bool fix_gamma = false;
};

/// Has "gamma" and "beta", and the buffers "running_mean" and "running_variance".
class BatchNorm : public Module {
 public:
  explicit BatchNorm(std::int64_t channels, const BatchNormOptions& options = {},
                     Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  BatchNormOptions options_;
  BatchNormState arrays_;
};

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(const Pool2dOptions& options = {}) : options_(options) {}

 protected:
  Array forward(const Array& x) override;

 private:
  Pool2dOptions options_;
};

class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(const Pool2dOptions& options = {}) : options_(options) {}

 protected:
  Array forward(const Array& x) override;

 private:
  Pool2dOptions options_;
};

class GlobalAvgPool2d : public Module {
 protected:
  Array forward(const Array& x) override;
};

class Flatten : public Module {
 protected:
  Array forward(const Array& x) override;
};

class Relu : public Module {
 protected:
  Array forward(const Array& x) override;
};

class Tanh : public Module {
 protected:
  Array forward(const Array& x) override;
};

}  // namespace sluice::nn
