// Each chunk of rows goes through the logits, the loss and both gradients before the next one starts. The
// backward pass only scales those gradients, so the logits are neither kept nor computed twice.
#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <cmath>
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernel/rounding.h"
#include "ops/loss/loss.h"
#include "ops/matmul/matmul.h"
#include "ops/reduction/reduction.h"

namespace sluice {
namespace detail {
namespace {

using std::int64_t;

/// (a scalar, x, weight, bias, its gradient by each of those three) -> the scalar.
struct KnownGradients final : Op {
  [[nodiscard]] std::string_view name() const override { return "linear_cross_entropy"; }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(1, 2, 3), .view = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[0]};
  }
  [[nodiscard]] Saved saves(Slots wanted) const override { return {.inputs = wanted << 3U}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override {
    require(!is_taping(), "it has no second derivative; use cross_entropy(linear(x, weight), labels)");
    std::vector<Array> gradients(backward.inputs.size());
    for (const std::size_t i : {1, 2, 3}) {
      if (backward.wants(i))
        gradients[i] = astype(backward.inputs[i + 3] * backward.gradient(), backward.input_types[i].dtype);
    }
    return gradients;
  }
};

/// A chunk needs enough rows to repay its reading of the weight. A GPU also pays for each launch.
int64_t rows_in_chunk(const Array& x, int64_t classes) {
  constexpr int64_t kFewestRows = 192;
  const int64_t most = std::max((int64_t{x.device().is_gpu() ? 256 : 8} << 20U) / classes, kFewestRows);
  const int64_t chunks = (x.shape()[0] + most - 1) / most;
  return (x.shape()[0] + chunks - 1) / chunks;
}

/// Tensor cores need rows that are aligned, so a GPU adds classes whose logits are −∞.
int64_t spare_classes(const Array& x, int64_t classes) {
  constexpr int64_t kMultiple = 64;
  return x.device().is_gpu() && classes > kMultiple ? round_up(classes, kMultiple) - classes : 0;
}

Array padded(const Array& x, int64_t rows, double value) {
  Shape shape = x.shape();
  shape[0] = rows;
  return rows == 0 ? x : concatenate({x, full(shape, value, {x.dtype(), x.device()})});
}

/// `counts` marks the rows that are not ignored. It and the bias may be undefined.
Array summed_loss(const Array& x, const Array& weight, const Array& bias, const Array& labels,
                  const Array& counts) {
  const bool wants_x = carries_gradient(x);
  const bool wants_weight = carries_gradient(weight);
  const bool wants_bias = bias.defined() && carries_gradient(bias);
  const DType precision = call_settings().precision;
  const DType dtype = precision == DType::float32 ? require_floats({x, weight, bias}) : precision;
  Array total;
  Array of_x;
  Array of_weight;
  Array of_bias;
  {
    const NoGrad by_hand;
    const auto counted = [](const Array& rows, const Array& marks) {
      if (!marks.defined()) return rows;
      return masked(rows, rows.rank() > 1 ? expand_dims(marks, 1) : marks);
    };
    const auto add_to = [](Array& sum, const Array& term) {
      sum = sum.defined() ? sum + astype(term, DType::float32) : astype(term, DType::float32);
    };
    const Array rows = astype(counted(x, counts), dtype);
    const Array targets = counted(labels, counts);
    const int64_t classes = weight.shape()[0];
    const int64_t spare = spare_classes(rows, classes);
    const Array matrix = padded(astype(weight, dtype), spare, 0);
    Array shifts = bias.defined() ? astype(bias, dtype) : Array();
    if (spare > 0)
      shifts = padded(bias.defined() ? shifts : zeros({classes}, {dtype, rows.device()}), spare, -INFINITY);
    CrossEntropy entropy;
    if (rows.device().is_gpu()) entropy.classes = classes;
    std::vector<Array> losses;
    std::vector<Array> parts;
    for (int64_t first = 0, step = rows_in_chunk(rows, classes); first < x.shape()[0]; first += step) {
      const auto chunk_of = [&](const Array& all) {
        return all.defined() ? slice(all, 0, {first, first + step}) : all;
      };
      const Array chunk = chunk_of(rows);
      const Array logits = astype(linear(chunk, matrix, shifts), entropy.classes ? dtype : DType::float32);
      const std::vector<Array> results = apply_into(entropy, {logits, chunk_of(targets)}, {});
      losses.push_back(results[0]);
      if (!wants_x && !wants_weight && !wants_bias) continue;
      const Array slopes = astype(results[1], dtype);
      if (wants_x) parts.push_back(apply(Matmul(false, false), {slopes, matrix}));
      // An ignored row of x is 0, so its slopes add nothing to the weight's gradient.
      if (wants_weight) add_to(of_weight, apply(Matmul(true, false), {slopes, chunk}));
      if (wants_bias) add_to(of_bias, bias_gradient(counted(results[1], chunk_of(counts))));
    }
    total = sum(counted(concatenate(losses), counts));
    of_x = wants_x ? counted(concatenate(parts), counts) : total;
    of_weight = wants_weight ? slice(of_weight, 0, {0, classes}) : total;
    of_bias = wants_bias ? slice(of_bias, 0, {0, classes}) : total;
  }
  return apply(KnownGradients(), {total, x, weight, bias.defined() ? bias : total, of_x, of_weight, of_bias});
}

}  // namespace
}  // namespace detail

using detail::require;

Array linear_cross_entropy(const Array& x, const Array& weight, const Array& labels,
                           const LinearCrossEntropyOptions& options, Where where) {
  return detail::composed("linear_cross_entropy", {x, weight, labels}, where, [&] {
    const DType dtype = detail::require_floats({x, weight, options.bias});
    require(
        x.rank() > 0 && weight.rank() == 2 && weight.shape()[0] > 0 && weight.shape()[1] == x.shape()[-1] &&
            labels.shape() == detail::axes_of(x.shape(), 0, x.rank() - 1),
        "needs an input (..., inputs), a weight (classes, inputs) and labels (...), but got {}, {} and {}",
        x.shape(), weight.shape(), labels.shape());
    require(!options.bias.defined() || options.bias.shape() == Shape{weight.shape()[0]},
            "the weight {} needs a bias ({})", weight.shape(), weight.shape()[0]);
    require(options.reduction != LossReduction::none, "the reduction must be the mean or the sum");
    if (dtype == DType::float64 || x.size() == 0 || detail::records_composites()) {
      const Array logits = astype(linear(x, weight, options.bias), promote_types(dtype, DType::float32));
      return cross_entropy(logits, labels,
                           {.ignored_label = options.ignored_label, .reduction = options.reduction});
    }
    const Array classes =
        astype(reshape(labels, {-1}), is_floating(labels.dtype()) ? DType::float32 : DType::int64);
    const Array counts = options.ignored_label ? classes != *options.ignored_label : Array();
    Array total =
        detail::summed_loss(reshape(x, {classes.size(), -1}), weight, options.bias, classes, counts);
    if (options.reduction == LossReduction::sum) return total;
    return counts.defined() ? total / maximum(sum(counts), 1) : total / classes.size();
  });
}

}  // namespace sluice
