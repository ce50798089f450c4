// Imports ONNX's matmuls, softmax, normalisation and dropout.
#include <sluice/linalg.h>

#include "io/onnx/read/operators.h"
#include "ops/core/apply.h"
#include "ops/core/tape.h"
#include "ops/matmul/matmul.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Implements MatMul. `fuse_patterns` folds a Transpose of the second operand into the attribute `transB`.
Array product_of(const Call& x) {
  if (!x.flag("transB")) return matmul(x[0], x[1]);
  const bool fits = x[0].rank() >= 2 && x[1].rank() >= 2 && x[0].shape()[-1] == x[1].shape()[-1];
  return fits ? matmul_nd(x[0], x[1], true) : matmul(x[0], swapaxes(x[1], -1, -2));
}

Array gemm(const Call& x) {
  const Array a = x.flag("transA") ? swapaxes(x[0], -1, -2) : x[0];
  const double alpha = x.number("alpha", 1);
  const double beta = x.number("beta", 1);
  const bool is_linear = x.flag("transB") && is_floating(a.dtype());
  if (is_linear && alpha == 1 && beta == 1 && x.has_input(2) && x[2].shape() == Shape{x[1].shape()[0]})
    return linear(a, x[1], x[2]);
  // The matmul may overflow before a scale factor shrinks it.
  const auto widen = [&](const Array& values) {
    return alpha == 1 && beta == 1 ? values : to_compute_dtype(values);
  };
  const Array b = widen(x[1]);
  Array y = is_linear ? linear(widen(a), b) : matmul(widen(a), x.flag("transB") ? transpose(b) : b);
  if (alpha != 1) y = y * alpha;
  if (x.has_input(2) && beta != 0) y = y + (beta == 1 ? x[2] : widen(x[2]) * beta);
  return alpha == 1 && beta == 1 ? y : astype(y, a.dtype());
}

int softmax_axis(const NodeView& node) { return node.integer("axis", node.opset() < 13 ? 1 : -1); }

/// Applies a softmax. Before opset 13, all the axes from `axis` on were flattened into one.
Array over_rows(const NodeView& node, const Array& x, decltype(&softmax) function) {
  const Shape shape = x.shape();
  const int axis = checked_axis(shape, softmax_axis(node));
  if (node.opset() >= 13 || axis == shape.rank() - 1) return function(x, axis, Where::current());
  const Shape rows{axes_of(shape, 0, axis).size(), axes_of(shape, axis, shape.rank()).size()};
  return reshape(function(reshape(x, rows), 1, Where::current()), shape);
}

double epsilon_of(const Call& x) { return x.number("epsilon", 1e-5F); }

/// Implements BatchNormalization. Sluice's batch norm keeps float32 statistics for 16-bit inputs.
Array batch_normalized(const Call& x) {
  const DType dtype = promote_types(x[0].dtype(), DType::float32);
  Array mean = x[3];
  Array variance = x[4];
  const BatchNormState state{astype(x[1], dtype), astype(x[2], dtype), astype(mean, dtype),
                             astype(variance, dtype)};
  Array y = batch_norm(x[0], state, {x.training(), x.number("momentum", 0.9F), epsilon_of(x)});
  if (x.training() && mean.dtype() != dtype) {
    mean.assign(state.running_mean);
    variance.assign(state.running_variance);
  }
  return y;
}

void check_batch_norm(const NodeView& node) {
  require(node.flag("spatial", true), "it is not spatial");
  require(!node.flag("training_mode"), "it was exported in training mode");
}

Shape normalized_axes(const Call& x) {
  return axes_of(x[0].shape(), checked_axis(x[0].shape(), x.integer("axis", -1)), x[0].rank());
}

/// A scale or a shift that is only broadcastable to the input is applied after the norm.
Arrays layer_normalized(const Call& x) {
  const Shape last = normalized_axes(x);
  const bool is_ours = x[1].shape() == last && (!x.has_input(2) || x[2].shape() == last);
  const Array gamma = is_ours ? x[1] : ones(last, {x[1].dtype(), x[1].device()});
  Array y = layer_norm(x[0], gamma, is_ours && x.has_input(2) ? x[2] : zeros_like(gamma), epsilon_of(x));
  if (!is_ours) y = x.has_input(2) ? (y * x[1]) + x[2] : y * x[1];
  y = astype(y, x[0].dtype());
  if (x.outputs() == 1) return {y};
  ReduceOptions over{.keepdims = true};
  for (int axis = -gamma.rank(); axis < 0; ++axis) over.axes.push_back(axis);
  const Array wide = astype(x[0], DType::float32);
  const Array centre = mean(wide, over);
  return {y, centre, 1 / sqrt(mean(square(wide - centre), over) + epsilon_of(x))};
}

Array rms_normalized(const Call& x) {
  const Shape last = normalized_axes(x);
  if (x[1].shape() == last) return astype(rms_norm(x[0], x[1], epsilon_of(x)), x[1].dtype());
  return astype(rms_norm(x[0], ones(last, {x[0].dtype(), x[0].device()}), epsilon_of(x)), x[1].dtype()) *
         x[1];
}

/// Implements GroupNormalization. Before opset 21, each group had one scale and one bias.
Array group_normalized(const Call& x) {
  const int64_t channels = x[0].shape()[1];
  const auto spread = [&](const Array& given) {
    return given.size() == channels || given.size() == 0 ? given : repeat(given, channels / given.size(), 0);
  };
  return group_norm(x[0], x.integer("num_groups"), spread(x[1]), spread(x[2]), epsilon_of(x));
}

Arrays dropped(const Call& x) {
  const auto drop = [&](const Array& values) {
    return x.training() ? dropout(values, x.scalar(1, x.number("ratio", 0.5F))) : values;
  };
  if (x.outputs() == 1) return {drop(x[0])};
  const Array factors = drop(ones_like(x[0]));
  return {x[0] * factors, astype(factors != 0, x.opset() < 10 ? x[0].dtype() : DType::boolean)};
}

/// Keeps the precision of a log-probability near 0, which the logarithm of a sum near 1 would lose.
Array precise_log_softmax(const Array& x, int axis, Where /*where*/) {
  if (x.size() == 0) return x;
  const ReduceOptions along{.axes = {axis}, .keepdims = true};
  const Array wide = to_compute_dtype(x);
  const Array shifted = wide - max(alias_of(wide), along);
  const Array is_peak = shifted == 0;
  const Array ties = astype(sum(is_peak, along) - 1, wide.dtype());
  return astype(shifted - log1p(sum(where(is_peak, expm1(shifted), exp(shifted)), along) + ties), x.dtype());
}

/// (query, transposed key, value, [mask]) -> the attention that `fuse_patterns` has found. Operands that
/// Sluice's operator does not take go through the file's own steps.
Array fused_attention(const Call& x) {
  const double scale = x.number("scale", 1);
  const int rank = x[0].rank();
  const int axis = softmax_axis(x);
  if (rank >= 3 && x[1].rank() == rank && x[2].rank() == rank && (axis == -1 || axis == rank - 1)) {
    const Shape batch = axes_of(x[0].shape(), 0, rank - 2);
    const auto has_batch = [&](const Array& other) { return axes_of(other.shape(), 0, rank - 2) == batch; };
    if (has_batch(x[1]) && has_batch(x[2]) &&
        (!x.has_input(3) || broadcasts_to(x[3].shape(), joined(batch, {x[0].shape()[-2], x[1].shape()[-1]}))))
      return attention(x[0], swapaxes(x[1], -1, -2), x[2], {.mask = x[3], .scale = scale});
  }
  const Array scores = matmul(x[0] * scale, x[1]);
  const Array weights = over_rows(x, x.has_input(3) ? scores + x[3] : scores, softmax);
  return matmul(x.flag("drops_nan") ? where(isnan(weights), 0, weights) : weights, x[2]);
}

}  // namespace

void add_layers(Operators& table) {
  table["MatMul"] = {single(product_of), 2};
  table["Einsum"] = {
      single([](const Call& x) { return einsum(x.get<std::string>("equation"), x.inputs()); })};
  table["Det"] = {single([](const Call& x) { return astype(linalg::det(x[0]), x[0].dtype()); })};
  table["Gemm"] = {single(gemm), 2};
  table["Softmax"] = {single([](const Call& x) { return over_rows(x, x[0], softmax); })};
  table["LogSoftmax"] = {single([](const Call& x) { return over_rows(x, x[0], precise_log_softmax); })};
  table["BatchNormalization"] = {.run = single(batch_normalized), .inputs = 5, .check = check_batch_norm};
  table["LayerNormalization"] = {.run = layer_normalized, .inputs = 2, .outputs = 3};
  table["RMSNormalization"] = {single(rms_normalized), 2};
  table["GroupNormalization"] = {single(group_normalized), 3};
  table["InstanceNormalization"] = {
      single([](const Call& x) { return group_norm(x[0], x[0].shape()[1], x[1], x[2], epsilon_of(x)); }), 3};
  table["Dropout"] = {.run = dropped, .reads = slots(1, 2), .outputs = 2, .creates = true};
  table[kFusedAttention] = {single(fused_attention), 3};
}

}  // namespace sluice::detail::onnx
