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

Tensor sqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor arcsin(const Tensor& x);
Tensor arccos(const Tensor& x);
Tensor arctan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor lgamma(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor logical_not(const Tensor& x);
Tensor square(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor gelu_tanh(const Tensor& x);
inline Tensor swiglu(const Tensor& gate, const Tensor& x) { return silu(gate) * x; }
Tensor gelu(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor hard_sigmoid(const Tensor& x);
Tensor hard_swish(const Tensor& x);
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor power(const Tensor& a, const Tensor& b);
Tensor arctan2(const Tensor& a, const Tensor& b);
Tensor floor_divide(const Tensor& a, const Tensor& b);
Tensor remainder(const Tensor& a, const Tensor& b);
inline Tensor operator%(const Tensor& a, const Tensor& b) { return remainder(a, b); }
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
inline Tensor operator^(const Tensor& a, const Tensor& b) { return (a | b) - (a & b); }
/// A tensor has no type, so this is right only for masks.
inline Tensor operator~(const Tensor& x) { return logical_not(x); }
inline Tensor operator!(const Tensor& x) { return logical_not(x); }
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor clip(const Tensor& x, const Tensor& low, const Tensor& high);
Tensor leaky_relu(const Tensor& x, double slope);
Tensor prelu(const Tensor& x, const Tensor& slopes);
Tensor elu(const Tensor& x, double alpha);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
inline Tensor full_like(const Tensor& x, double value) { return Tensor(x.shape) + value; }

Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
inline Tensor copy(const Tensor& x) { return x; }
inline Tensor to_device(const Tensor& x, Device /*device*/) { return x; }
Tensor astype(const Tensor& x, DType dtype);

Tensor sum(const Tensor& x, const ReduceOptions& options = {});
Tensor prod(const Tensor& x, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const ReduceOptions& options = {});
Tensor max(const Tensor& x, const ReduceOptions& options = {});
Tensor min(const Tensor& x, const ReduceOptions& options = {});
Tensor any(const Tensor& x, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const ReduceOptions& options = {});
Tensor logsumexp(const Tensor& x, const ReduceOptions& options = {});
Tensor var(const Tensor& x, const VarianceOptions& options = {});
Tensor norm(const Tensor& x, const ReduceOptions& options = {});
Tensor normalize(const Tensor& x, int axis);
Tensor stddev(const Tensor& x, const VarianceOptions& options = {});
Tensor argmax(const Tensor& x, int axis);
Tensor argmin(const Tensor& x, int axis);

using Tensors = std::vector<Tensor>;
Tensor expand_dims(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);
Tensor transpose(const Tensor& x, const std::vector<int>& axes = {});
Tensor swapaxes(const Tensor& x, int first, int second);
Tensor flip(const Tensor& x, int axis);
Tensor slice(const Tensor& x, const std::vector<Slice>& slices);
Tensor slice(const Tensor& x, int axis, const Slice& range);
Tensor& assign_slice(Tensor& target, const std::vector<Slice>& slices, const Tensor& values);
Tensor concatenate(const Tensors& parts, int axis = 0);
Tensor stack(const Tensors& parts, int axis = 0);
Tensors split(const Tensor& x, std::int64_t sections, int axis = 0);
Tensors split_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes, int axis = 0);
Tensors unstack(const Tensor& x, int axis = 0);
Tensor tile(const Tensor& x, const Shape& counts);
Tensor repeat(const Tensor& x, std::int64_t count, int axis);
Tensor unfold(const Tensor& x, int axis, std::int64_t size, std::int64_t step);
Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options = {});
Tensor tril(const Tensor& x, std::int64_t k = 0);
Tensor triu(const Tensor& x, std::int64_t k = 0);
Tensor roll(const Tensor& x, std::int64_t shift, int axis);
Tensor diag(const Tensor& x, std::int64_t k = 0);
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options = {});

Tensor take(const Tensor& x, const Tensor& indices, int axis = 0);
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis);
Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values, int axis);
Tensor add_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values, int axis);
Tensor scatter_reduce(const Tensor& x, const Tensor& indices, const Tensor& values, int axis,
                      ScatterReduction reduction, const ScatterOptions& options = {});
Tensor index_reduce(const Tensor& x, const Tensor& indices, const Tensor& values, int axis,
                    ScatterReduction reduction, const ScatterOptions& options = {});
Tensor segment_sum(const Tensor& values, const Tensor& segments, std::int64_t count);
Tensor segment_mean(const Tensor& values, const Tensor& segments, std::int64_t count);
Tensor segment_max(const Tensor& values, const Tensor& segments, std::int64_t count);
inline Tensor segment_min(const Tensor& values, const Tensor& segments, std::int64_t count) {
  return -segment_max(-values, segments, count);
}
inline Tensor embedding(const Tensor& indices, const Tensor& table) { return take(table, indices); }
Tensor one_hot(const Tensor& indices, std::int64_t classes);

struct TopK {
  Tensor values;
  Tensor indices;
};
Tensor cumsum(const Tensor& x, int axis);
Tensor argsort(const Tensor& x, const SortOptions& options = {});
Tensor sort(const Tensor& x, const SortOptions& options = {});
TopK topk(const Tensor& x, std::int64_t k, const TopKOptions& options = {});

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = 0);
/// The equation has an arrow, and no ellipsis.
Tensor einsum(std::string_view equation, const Tensors& operands);
Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Conv3dOptions& options = {});
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions<int>& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                        const ConvTransposeOptions<Size2>& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight,
                        const ConvTransposeOptions<Size3>& options = {});

Tensor max_pool1d(const Tensor& x, const Pool1dOptions& options = {});
Tensor max_pool2d(const Tensor& x, const Pool2dOptions& options = {});
Tensor max_pool3d(const Tensor& x, const Pool3dOptions& options = {});
Tensor avg_pool1d(const Tensor& x, const Pool1dOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Pool2dOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const Pool3dOptions& options = {});
Tensor global_avg_pool2d(const Tensor& x);
Tensor adaptive_avg_pool(const Tensor& x, const Shape& sizes);
Tensor adaptive_max_pool(const Tensor& x, const Shape& sizes);
Tensor resize(const Tensor& x, const Shape& sizes, const ResizeOptions& options = {});

/// It has only the linear mode, for two spatial axes, with zeros or the border outside.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// It has no leading axes.
Tensor box_iou(const Tensor& a, const Tensor& b);
struct NmsOptions {
  Tensor classes = 0;
};
Tensor nms_mask(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                const NmsOptions& options = {});
Tensor roi_align(const Tensor& features, const Tensor& regions, Size2 size,
                 const RoiAlignOptions& options = {});

struct BatchNormState {
  Tensor gamma;
  Tensor beta;
  Tensor running_mean;
  Tensor running_variance;
};
/// The running statistics are only read.
Tensor batch_norm(const Tensor& x, const BatchNormState& state, const BatchNormOptions& options = {});
Tensor rms_norm(const Tensor& x, const Tensor& gamma, double epsilon);
Tensor rotary(const Tensor& x, const Tensor& positions, const RotaryOptions& options = {});
Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon);
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& gamma, const Tensor& beta,
                  double epsilon);

struct CrossEntropyOptions {
  double smoothing = 0;
  std::optional<std::int64_t> ignored_label{};
  LossReduction reduction = LossReduction::mean;
  Tensor class_weights = 1;
  int axis = -1;
};
/// The targets are padded.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options = {});
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options = {});
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options = {});
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options = {});
Tensor binary_cross_entropy(const Tensor& x, const Tensor& targets,
                            const BinaryCrossEntropyOptions& options = {});
Tensor l1_loss(const Tensor& x, const Tensor& targets, const LossOptions& options = {});
Tensor mse_loss(const Tensor& x, const Tensor& targets, const LossOptions& options = {});
Tensor huber_loss(const Tensor& x, const Tensor& targets, const HuberLossOptions& options = {});
Tensor in_top_k(const Tensor& scores, const Tensor& labels, int k = 1);

/// The mask is added to the scores.
struct AttentionOptions {
  Tensor mask = 0;
  bool causal = false;
  CausalAlignment alignment = CausalAlignment::top_left;
  std::int64_t window = 1 << 30;
};
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

struct RecurrentWeights {
  Tensor input;
  Tensor hidden;
  Tensor input_bias = 0;
  Tensor hidden_bias = 0;
};
struct RecurrentState {
  Tensor hidden = 0;
  Tensor cell = 0;
};
struct RecurrentOptions {
  Tensor lengths = 1e9;
  bool reverse = false;
};
struct RecurrentResult {
  Tensor output;
  RecurrentState state;
};
RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& initial = {},
                     const RecurrentOptions& options = {});
RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& initial = {},
                    const RecurrentOptions& options = {});

}  // namespace sluice::reference
