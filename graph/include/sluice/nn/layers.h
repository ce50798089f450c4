// Declares the standard layers, whose arrays are made on the default device. As in MXNet's examples, weights
// start normal with variance 2 / fan-in, and weight decay skips "bias", "beta" and "slope". A constructor
// throws if its sizes are invalid, and a call throws whatever the layer's operator throws.
#pragma once

#include <sluice/nn/module.h>
#include <sluice/ops/convolution.h>
#include <sluice/ops/normalization.h>
#include <sluice/ops/pooling.h>

#include <cstdint>
#include <functional>

namespace sluice::nn {

struct LinearOptions {
  bool bias = true;
  /// The parameters have this type. A layer in float32 or float64 is trainable, and one in 16 bits is not:
  /// call it under `MixedPrecision` of that type, or its weight is widened at each call.
  DType dtype = DType::float32;
};

/// Computes x·weightᵀ + bias. Has "weight" (outputs, inputs) and "bias" (outputs).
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

/// See `sluice::ConvOptions`.
template <typename Size>
struct ConvOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int groups = 1;
  bool bias = true;
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};
/// These are the options for one, two and three spatial axes.
using Conv1dOptions = ConvOptions<int>;
using Conv2dOptions = ConvOptions<Size2>;
using Conv3dOptions = ConvOptions<Size3>;

/// Convolves its input and adds a bias. Has "weight" (filters, channels / groups, window...) and "bias"
/// (filters).
template <typename Size>
class Conv : public Module {
 public:
  Conv(std::int64_t channels, std::int64_t filters, Size window, const ConvOptions<Size>& options = {},
       Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  sluice::ConvOptions<Size> options_;
  Array weight_;
  Array bias_;
};
// clang-format off
/// These are `Conv` over one, two and three spatial axes.
struct Conv1d : Conv<int> { using Conv::Conv; };
struct Conv2d : Conv<Size2> { using Conv::Conv; };
struct Conv3d : Conv<Size3> { using Conv::Conv; };
// clang-format on

/// See `sluice::ConvTransposeOptions`.
template <typename Size>
struct ConvTransposeOptions {
  Size stride = 1;
  Size padding = 0;
  Size output_padding = 0;
  Size dilation = 1;
  int groups = 1;
  bool bias = true;
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};
/// These are the options for one, two and three spatial axes.
using ConvTranspose1dOptions = ConvTransposeOptions<int>;
using ConvTranspose2dOptions = ConvTransposeOptions<Size2>;
using ConvTranspose3dOptions = ConvTransposeOptions<Size3>;

/// Computes a transposed convolution and adds a bias. Has "weight" (channels, filters / groups, window...)
/// and "bias" (filters).
template <typename Size>
class ConvTranspose : public Module {
 public:
  ConvTranspose(std::int64_t channels, std::int64_t filters, Size window,
                const ConvTransposeOptions<Size>& options = {}, Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  sluice::ConvTransposeOptions<Size> options_;
  Array weight_;
  Array bias_;
};
// clang-format off
/// These are `ConvTranspose` over one, two and three spatial axes.
struct ConvTranspose1d : ConvTranspose<int> { using ConvTranspose::ConvTranspose; };
struct ConvTranspose2d : ConvTranspose<Size2> { using ConvTranspose::ConvTranspose; };
struct ConvTranspose3d : ConvTranspose<Size3> { using ConvTranspose::ConvTranspose; };
// clang-format on

struct EmbeddingOptions {
  /// See `LinearOptions`.
  DType dtype = DType::float32;
  /// Makes an optimiser update only the rows that a step looked up. See `ParameterOptions::sparse`.
  bool sparse = false;
};

/// Looks up a row for each integer. Has "weight" (count, width), which starts normal with variance 1.
class Embedding : public Module {
 public:
  Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& options = {},
            Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  Array weight_;
};

struct BatchNormOptions {
  /// See `sluice::BatchNormOptions`.
  double momentum = 0.9;
  double epsilon = 1e-5;
  /// Keeps gamma at 1, as a parameter that is not trainable.
  bool fix_gamma = false;
  /// The parameters and the buffers have this type, which is float32 or float64.
  DType dtype = DType::float32;
};

/// Normalises by the batch's statistics in training mode, and else by the running ones. Has "gamma" and
/// "beta", and the buffers "running_mean" and "running_variance".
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

struct LayerNormOptions {
  double epsilon = 1e-5;
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};

/// Normalises the last axis. Has "gamma" and "beta".
class LayerNorm : public Module {
 public:
  explicit LayerNorm(std::int64_t width, const LayerNormOptions& options = {},
                     Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  double epsilon_;
  Array gamma_;
  Array beta_;
};

struct RmsNormOptions {
  double epsilon = 1e-6;
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};

/// Normalises the last axis by its root mean square. Has "gamma".
class RmsNorm : public Module {
 public:
  explicit RmsNorm(std::int64_t width, const RmsNormOptions& options = {}, Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  double epsilon_;
  Array gamma_;
};

/// Computes down(swiglu(gate(x), up(x))), with the linear layers "gate", "up" and "down".
class GatedMlp : public Module {
 public:
  GatedMlp(std::int64_t width, std::int64_t hidden, const LinearOptions& options = {.bias = false},
           Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  Linear* gate_;
  Linear* up_;
  Linear* down_;
};

struct GroupNormOptions {
  double epsilon = 1e-5;
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};

/// Normalises each sample's channels in `groups` contiguous groups. Has "gamma" and "beta".
class GroupNorm : public Module {
 public:
  GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options = {},
            Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  std::int64_t groups_;
  double epsilon_;
  Array gamma_;
  Array beta_;
};

/// Applies `dropout` in training mode, and does nothing in evaluation mode.
class Dropout : public Module {
 public:
  explicit Dropout(double probability = 0.5, Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  double probability_;
};

/// Holds the settings of a `Prelu`.
struct PreluOptions {
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};

/// Applies `prelu`. Has "slope", one for each channel or one for all, which starts at 0.25.
class Prelu : public Module {
 public:
  explicit Prelu(std::int64_t channels = 1, Where where = Where::current());
  /// Makes the layer with a slope of another type than float32.
  Prelu(std::int64_t channels, const PreluOptions& options, Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  Array slope_;
};

/// Wraps any function of one array as a layer with no parameters.
///
///     nn::Function([](const Array& x) { return clip(x, 0, 6); })
class Function : public Module {
 public:
  explicit Function(std::function<Array(const Array&)> function) : function_(std::move(function)) {}

 protected:
  Array forward(const Array& x) override;

 private:
  std::function<Array(const Array&)> function_;
};

// clang-format off
/// These layers have no parameters, and each calls the operator of its name, as `HardSwish` calls
/// `hard_swish`.
struct MaxPool1d : Function { explicit MaxPool1d(const Pool1dOptions& options = {}); };
struct MaxPool2d : Function { explicit MaxPool2d(const Pool2dOptions& options = {}); };
struct MaxPool3d : Function { explicit MaxPool3d(const Pool3dOptions& options = {}); };
struct AvgPool1d : Function { explicit AvgPool1d(const Pool1dOptions& options = {}); };
struct AvgPool2d : Function { explicit AvgPool2d(const Pool2dOptions& options = {}); };
struct AvgPool3d : Function { explicit AvgPool3d(const Pool3dOptions& options = {}); };
struct AdaptiveAvgPool : Function { explicit AdaptiveAvgPool(const Shape& sizes); };
struct AdaptiveMaxPool : Function { explicit AdaptiveMaxPool(const Shape& sizes); };
struct Resize : Function { explicit Resize(const Shape& sizes, const ResizeOptions& options = {}); };
struct LeakyRelu : Function { explicit LeakyRelu(double slope = 0.01); };
struct Softmax : Function { explicit Softmax(int axis = -1); };
struct GlobalAvgPool2d : Function { GlobalAvgPool2d(); };
struct Flatten : Function { Flatten(); };
struct Relu : Function { Relu(); };
struct Gelu : Function { Gelu(); };
struct GeluTanh : Function { GeluTanh(); };
struct Silu : Function { Silu(); };
struct HardSwish : Function { HardSwish(); };
struct HardSigmoid : Function { HardSigmoid(); };
struct Sigmoid : Function { Sigmoid(); };
struct Tanh : Function { Tanh(); };
// clang-format on

}  // namespace sluice::nn
