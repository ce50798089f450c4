// The operators again, as plain loops in double precision. Names and options are the library's, so
// that one generic expression serves both.
#pragma once

#include <sluice/ops.h>

#include <cstdint>
#include <vector>

namespace sluice::reference {

/// Row-major values. A number is a scalar.
struct Tensor {
  Tensor(double number) : values{number} {}  // NOLINT(google-explicit-constructor)
  /// Zeros.
  explicit Tensor(const Shape& sizes) : shape(sizes), values(static_cast<std::size_t>(sizes.size())) {}

  Shape shape;
  std::vector<double> values;
};

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& x);
inline Tensor& operator+=(Tensor& target, const Tensor& b) { return target = target + b; }
inline Tensor& operator-=(Tensor& target, const Tensor& b) { return target = target - b; }
inline Tensor& operator*=(Tensor& target, const Tensor& b) { return target = target * b; }
inline Tensor& operator/=(Tensor& target, const Tensor& b) { return target = target / b; }

Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor relu(const Tensor& x);

Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
inline Tensor copy(const Tensor& x) { return x; }
inline Tensor to_device(const Tensor& x, Device /*device*/) { return x; }
Tensor astype(const Tensor& x, DType dtype);

Tensor sum(const Tensor& x, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const ReduceOptions& options = {});
Tensor max(const Tensor& x, const ReduceOptions& options = {});
Tensor argmax(const Tensor& x, int axis);

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = 0);
Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options = {});

Tensor max_pool2d(const Tensor& x, const Pool2dOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Pool2dOptions& options = {});
Tensor global_avg_pool2d(const Tensor& x);

struct BatchNormState {
  Tensor gamma;
  Tensor beta;
  Tensor running_mean;
  Tensor running_variance;
};
/// The running statistics are only read.
Tensor batch_norm(const Tensor& x, const BatchNormState& state, const BatchNormOptions& options = {});

Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
Tensor in_top_k(const Tensor& scores, const Tensor& labels, int k = 1);

}  // namespace sluice::reference
