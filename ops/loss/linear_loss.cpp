// Each chunk of rows goes through the logits, the loss and both gradients before the next one starts. The
// backward pass only scales those gradients, so the logits are neither kept nor computed twice.
#include <sluice/autograd.h>
#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"
#include "ops/loss/loss.h"
#include "ops/matmul/matmul.h"

namespace sluice {
namespace detail {
namespace {

using std::int64_t;

/// (a scalar, x, weight, its gradient by x, its gradient by weight) -> the scalar.
struct KnownGradients final : Op {
  [[nodiscard]] std::string_view name() const override { return "linear_cross_entropy"; }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(1, 2), .view = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[0]};
  }
  [[nodiscard]] Saved saves(Slots wanted) const override { return {.inputs = wanted << 2U}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override {
    require(!is_taping(), "it has no second derivative; use cross_entropy(linear(x, weight), labels)");
    std::vector<Array> gradients(backward.inputs.size());
    for (const std::size_t i : {1, 2}) {
      if (backward.wants(i))
        gradients[i] = astype(backward.inputs[i + 2] * backward.gradient(), backward.input_types[i].dtype);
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

/// `counts` marks the rows that are not ignored, and may be undefined.
Array summed_loss(const Array& x, const Array& weight, const Array& labels, const Array& counts) {
  const bool wants_x = carries_gradient(x);
  const bool wants_weight = carries_gradient(weight);
  const DType precision = call_settings().precision;
  const DType dtype = precision == DType::float32 ? promote_types(x.dtype(), weight.dtype()) : precision;
  Array total;
  Array of_x;
  Array of_weight;
  {
    const NoGrad by_hand;
    const Array matrix = astype(weight, dtype);
    const Array rows = astype(counts.defined() ? masked(x, expand_dims(counts, 1)) : x, dtype);
    const Array classes = counts.defined() ? masked(labels, counts) : labels;
    std::vector<Array> parts;
    for (int64_t first = 0, step = rows_in_chunk(x, weight.shape()[0]); first < x.shape()[0]; first += step) {
      const auto chunk_of = [&](const Array& all) { return slice(all, 0, {first, first + step}); };
      const Array chunk = chunk_of(rows);
      const Array logits = astype(apply(Matmul(false, true), {chunk, matrix}), DType::float32);
      const std::vector<Array> results = apply_into(CrossEntropy(), {logits, chunk_of(classes)}, {});
      const Array loss = sum(counts.defined() ? masked(results[0], chunk_of(counts)) : results[0]);
      total = total.defined() ? total + loss : loss;
      // An ignored row of x is 0, so its slopes add nothing to the weight's gradient.
      const Array slopes = wants_x || wants_weight ? astype(results[1], dtype) : Array();
      if (wants_x) parts.push_back(apply(Matmul(false, false), {slopes, matrix}));
      if (!wants_weight) continue;
      const Array term = astype(apply(Matmul(true, false), {slopes, chunk}), DType::float32);
      of_weight = of_weight.defined() ? of_weight + term : term;
    }
    if (wants_x)
      of_x = counts.defined() ? masked(concatenate(parts), expand_dims(counts, 1)) : concatenate(parts);
  }
  return apply(KnownGradients(),
               {total, x, weight, wants_x ? of_x : total, wants_weight ? of_weight : total});
}

}  // namespace
}  // namespace detail

using detail::require;

Array linear_cross_entropy(const Array& x, const Array& weight, const Array& labels,
                           const LinearCrossEntropyOptions& options, Where where) {
  return detail::composed("linear_cross_entropy", {x, weight, labels}, where, [&] {
    const DType dtype = detail::require_floats({x, weight});
    require(
        x.rank() > 0 && weight.rank() == 2 && weight.shape()[0] > 0 && weight.shape()[1] == x.shape()[-1] &&
            labels.shape() == detail::axes_of(x.shape(), 0, x.rank() - 1),
        "needs an input (..., inputs), a weight (classes, inputs) and labels (...), but got {}, {} and {}",
        x.shape(), weight.shape(), labels.shape());
    require(options.reduction != LossReduction::none, "the reduction must be the mean or the sum");
    if (dtype == DType::float64 || x.size() == 0 || detail::records_composites()) {
      const Array logits = astype(linear(x, weight), promote_types(dtype, DType::float32));
      return cross_entropy(logits, labels,
                           {.ignored_label = options.ignored_label, .reduction = options.reduction});
    }
    const Array classes =
        astype(reshape(labels, {-1}), is_floating(labels.dtype()) ? DType::float32 : DType::int64);
    const Array counts = options.ignored_label ? classes != *options.ignored_label : Array();
    Array total = detail::summed_loss(reshape(x, {classes.size(), -1}), weight, classes, counts);
    if (options.reduction == LossReduction::sum) return total;
    return counts.defined() ? total / maximum(sum(counts), 1) : total / classes.size();
  });
}

}  // namespace sluice
