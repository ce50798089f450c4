#include "ops/loss/loss.h"

#include <fmt/format.h>
#include <sluice/ops.h>
#include <sluice/ops/activation.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/elementwise/domain.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/formula.h"

namespace sluice::detail {

void CrossEntropy::describe(Attributes& attributes) const {
  if (is_weighted) attributes.add("weighted", 1);
  if (classes) attributes.add("classes", static_cast<double>(*classes));
}

std::vector<TensorType> CrossEntropy::infer(std::span<const TensorType> inputs) const {
  return {inputs[0].with(inputs[1].shape).with(classes ? DType::float32 : inputs[0].dtype), inputs[0]};
}

Saved CrossEntropy::saves(Slots /*wanted*/) const { return {.inputs = slots(0), .outputs = slots(1)}; }

std::vector<Array> CrossEntropy::gradient(const Backward& backward) const {
  const Array& logits = backward.inputs[0];
  const Array& of_losses = backward.gradients[0];
  const Array& of_softmax = backward.gradients[1];
  const Array& slopes = backward.outputs[1];
  const ReduceOptions rows{.axes = {1}, .keepdims = true};
  // Under double backward a finite row is kept even at weight 0, as its derivative by the weight is not 0.
  const auto where_weighted = [&](const Array& values, const Array& weights) {
    if (!is_weighted) return values;
    return masked(values, is_taping() ? logical_or(weights, isfinite(sum(slopes, rows))) : abs(weights));
  };
  Array total;
  if (of_losses.defined()) {
    const Array weights = reshape(of_losses, {logits.shape()[0], 1});
    total = where_weighted(slopes, weights) * weights;
  }
  if (of_softmax.defined()) {  // only when a gradient is differentiated
    const Array shares = softmax(where_weighted(logits, sum(abs(of_softmax), rows)));
    const Array through_softmax = shares * (of_softmax - sum(of_softmax * shares, rows));
    total = total.defined() ? total + through_softmax : through_softmax;
  }
  return {total.defined() && classes ? astype(total, logits.dtype()) : total, {}};
}

std::string bad_label_message(double label, std::int64_t classes) {
  return fmt::format("the label {} is not one of the {} classes, 0 to {}", label, classes, classes - 1);
}

void InTopK::describe(Attributes& attributes) const { attributes.add("k", k); }

std::vector<TensorType> InTopK::infer(std::span<const TensorType> inputs) const {
  require(k > 0, "k must be positive, but is {}", k);
  return {{inputs[1].shape, DType::float32, inputs[0].device}};
}

}  // namespace sluice::detail

namespace sluice {
namespace {

// The public loss functions follow.

using detail::alias_of;
using detail::checked_in;
using detail::composed;
using detail::Domain;
using detail::masked;
using detail::one_pass;
using detail::require;
using In = const Array&;

constexpr Domain kTargets{{0, 1}, "target", "from 0 to 1"};
/// A blended or resized mask may exceed 1 by a rounding error, which is harmless when the input is a logit.
constexpr Domain kRoundedTargets{{-1e-6, 1 + 1e-6}, "target", "from 0 to 1"};
/// NaN is allowed, because a model that diverges produces it and the optimiser then skips the step.
constexpr Domain kPredictions{{.low = 0, .high = 1, .has_nan = true},
                              "probability",
                              "from 0 to 1; binary_cross_entropy_with_logits takes logits"};
constexpr Domain kWholeLabels{
    {.low = -0x1p62, .high = 0x1p62, .only_whole = true}, "label", "a whole number"};

Array reduced(const Array& terms, LossReduction reduction) {
  if (reduction == LossReduction::none) return terms;
  return reduction == LossReduction::sum ? sum(terms) : mean(terms);
}

/// Holds scores of shape (N, classes), and labels of shape (N) as int64 or float32, which the kernels read.
struct Labelled {
  Labelled(const Array& all_scores, const Array& all_labels) {
    detail::require_floats({all_scores});
    const Shape& shape = all_scores.shape();
    require(shape.rank() > 0 && shape[-1] > 0 &&
                all_labels.shape() == detail::axes_of(shape, 0, shape.rank() - 1),
            "needs scores (..., classes) and labels (...), but got {} and {}", shape, all_labels.shape());
    scores = shape.rank() == 2 ? all_scores : reshape(all_scores, {all_labels.size(), shape[-1]});
    labels = astype(shape.rank() == 2 ? all_labels : reshape(all_labels, {all_labels.size()}),
                    is_floating(all_labels.dtype()) ? DType::float32 : DType::int64);
  }

  Array scores;
  Array labels;
};

/// Returns each row's loss. `counts` marks the rows that are not ignored, and is undefined if all rows count.
Array row_losses(const Labelled& rows, const Array& counts, const CrossEntropyOptions& options) {
  const Array labels = counts.defined() ? masked(rows.labels, counts) : rows.labels;
  const bool has_kernel = rows.scores.dtype() != DType::float64;
  const double smoothing = options.smoothing;
  Array logarithms;
  if (!has_kernel || smoothing > 0)
    logarithms = log_softmax(counts.defined() ? masked(rows.scores, expand_dims(counts, 1)) : rows.scores);
  Array losses;
  if (has_kernel) {
    detail::CrossEntropy op(counts.defined() || options.reduction == LossReduction::none);
    // bfloat16 has the range that the slopes need, so a GPU makes no float32 copy of the logits or of them.
    if (rows.scores.device().is_gpu() && rows.scores.dtype() == DType::bfloat16 &&
        detail::call_settings().precision == DType::bfloat16)
      op.classes = rows.scores.shape()[1];
    losses = detail::apply(op, {rows.scores, labels});
  } else {
    const Array whole =
        is_floating(labels.dtype()) ? checked_in(kWholeLabels, "cross_entropy", labels) : labels;
    const Array is_label = one_hot(astype(whole, DType::int64), logarithms.shape()[1], DType::boolean);
    losses = -sum(masked(logarithms, is_label), {.axes = {1}});
  }
  if (smoothing > 0) losses = ((1 - smoothing) * losses) - (smoothing * mean(logarithms, {.axes = {1}}));
  return counts.defined() ? masked(losses, counts) : losses;
}

/// Calls `term(x, targets)` in the operands' common type, or in float32 if that is wider. Under mixed
/// precision, the result keeps the wider type.
template <typename Term>
Array pairwise(std::string_view name, const Array& x, const Array& targets, LossReduction reduction,
               Where where, Term term, double delta = 0) {
  return detail::composite_call(
      name, {x, targets}, {{"reduction", static_cast<int>(reduction)}, {"delta", delta}}, where, [&] {
        require(x.shape() == targets.shape(), "the predictions {} and the targets {} must have one shape",
                x.shape(), targets.shape());
        const DType dtype = promote_types(detail::require_floats({x}), targets.dtype());
        const DType wide = promote_types(dtype, DType::float32);
        return astype(reduced(term(astype(x, wide), astype(targets, wide)), reduction),
                      detail::call_settings().precision == DType::float32 ? dtype : wide);
      });
}

/// Returns weight·x, where 0·∞ is 0.
Array weighted(const Array& weight, const Array& x) {
  return weight * where(logical_or(weight, isfinite(x)), x, 0);
}

/// Computes softplus(x) − x·y in a form that avoids cancellation.
struct LogitLoss {
  Array operator()(In x, In y) const {
    const Array positive = relu(x);
    const Array negative = minimum(x, 0);
    return weighted(1 - y, positive) - weighted(y, negative) + log1p(exp(negative - positive));
  }
  static std::vector<Array> slopes(In x, In y) { return {sigmoid(x) - y, -x}; }
};

struct HuberLoss {
  Array operator()(In x, In y, In delta) const {
    const Array error = x - y;
    const Array near = minimum(maximum(error, -delta), delta);
    return near * (error - (0.5 * near));
  }
  /// An error of exactly delta is on the linear part of the loss.
  static std::vector<Array> slopes(In x, In y, In delta) {
    const Array error = x - y;
    const Array near = where(abs(error) < delta, error, sign(error) * delta);
    return {near, -near};
  }
};

/// Returns the logarithm, clamped at −100. A derivative that would overflow is replaced by 1 / `least`.
Array bounded_log(const Array& share, const Array& least) {
  const Array vanishes = share < std::exp(-80);
  const Array fixed = alias_of(share);
  // A logarithm of 0 would be clamped anyway, and takes a slow path.
  const Array clamped = where(fixed == 0, -100, maximum(log(where(fixed == 0, 1, fixed)), -100));
  return where(vanishes, clamped + ((share - fixed) / least), log(where(vanishes, 1, share)));
}

/// Returns float32 scores that give each row's label the same rank as the float64 scores do.
Array narrowed(const Labelled& rows) {
  const Array scores = alias_of(rows.scores);
  const Array is_label =
      arange(scores.shape()[1], {.device = scores.device()}) == expand_dims(rows.labels, 1);
  const Array own = sum(masked(scores, is_label), {.axes = {1}, .keepdims = true});
  return astype(one_pass(
                    "in_top_k", [](In a, In b) { return where(a == b, 0, sign(a - b)); }, scores, own),
                DType::float32);
}

}  // namespace

Array cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options,
                    Where where) {
  const bool is_soft = logits.defined() && labels.defined() && logits.rank() > 0 &&
                       labels.shape() == logits.shape() && is_floating(labels.dtype());
  if (is_soft || options.class_weights.defined() || options.axis != -1)
    return composed("cross_entropy", {logits, labels}, where,
                    [&] { return detail::weighted_cross_entropy(logits, labels, options, is_soft); });
  return detail::composite_call(
      "cross_entropy", {logits, labels},
      {{"smoothing", options.smoothing},
       {"reduction", static_cast<int>(options.reduction)},
       {"ignored_label", options.ignored_label ? Shape{*options.ignored_label} : Shape()}},
      where, [&] {
        const double smoothing = options.smoothing;
        require(smoothing >= 0 && smoothing <= 1, "the smoothing must be from 0 to 1, but is {}", smoothing);
        const Shape& shape = logits.shape();
        const bool is_channels_first =
            shape.rank() > 2 && labels.shape() != detail::axes_of(shape, 0, shape.rank() - 1) &&
            labels.shape() == detail::joined({shape[0]}, detail::axes_of(shape, 2, shape.rank()));
        require(!is_channels_first,
                "the labels {} fit the logits {} only if axis 1 holds the classes; pass {{.axis = 1}}",
                labels.shape(), shape);
        const Labelled rows(logits, labels);
        const Array counts = options.ignored_label ? rows.labels != *options.ignored_label : Array();
        const Array losses = row_losses(rows, counts, options);
        if (options.reduction == LossReduction::none) return reshape(losses, labels.shape());
        if (options.reduction == LossReduction::sum || !counts.defined())
          return reduced(losses, options.reduction);
        return astype(
            sum(astype(losses, promote_types(losses.dtype(), DType::float32))) / maximum(sum(counts), 1),
            losses.dtype());
      });
}

Array binary_cross_entropy_with_logits(const Array& logits, const Array& targets,
                                       const BinaryCrossEntropyOptions& options, Where where) {
  constexpr std::string_view kName = "binary_cross_entropy_with_logits";
  return pairwise(kName, logits, targets, options.reduction, where, [&](const Array& x, const Array& given) {
    return one_pass(kName, LogitLoss(), x, checked_in(kRoundedTargets, kName, given));
  });
}

Array binary_cross_entropy(const Array& probabilities, const Array& targets,
                           const BinaryCrossEntropyOptions& options, Where where) {
  constexpr std::string_view kName = "binary_cross_entropy";
  return pairwise(kName, probabilities, targets, options.reduction, where,
                  [&](const Array& predicted, const Array& given) {
                    const Array p = checked_in(kPredictions, kName, predicted);
                    const Array y = checked_in(kTargets, kName, given);
                    const double least = probabilities.dtype() == DType::float16 ? 0x1p-14 : 1e-12;
                    const auto term = [](In share, In target, In floor) {
                      return ((target - 1) * bounded_log(1 - share, floor)) -
                             (target * bounded_log(share, floor));
                    };
                    return one_pass(kName, term, p, y, least);
                  });
}

Array l1_loss(const Array& x, const Array& targets, const LossOptions& options, Where where) {
  return pairwise("l1_loss", x, targets, options.reduction, where, [](In p, In y) {
    return one_pass("l1_loss", [](In a, In b) { return abs(a - b); }, p, y);
  });
}

Array mse_loss(const Array& x, const Array& targets, const LossOptions& options, Where where) {
  return pairwise("mse_loss", x, targets, options.reduction, where, [](In p, In y) {
    return one_pass("mse_loss", [](In a, In b) { return square(a - b); }, p, y);
  });
}

Array huber_loss(const Array& x, const Array& targets, const HuberLossOptions& options, Where where) {
  const double delta = options.delta;
  return pairwise(
      "huber_loss", x, targets, options.reduction, where,
      [&](const Array& a, const Array& b) {
        require(delta > 0, "delta must be positive, but is {}", delta);
        return one_pass("huber_loss", HuberLoss(), a, b, delta);
      },
      delta);
}

Array in_top_k(const Array& scores, const Array& labels, int k, Where where) {
  return composed("in_top_k", {scores, labels}, where, [&] {
    const Labelled rows(scores, labels);
    const Array narrow = scores.dtype() == DType::float64 ? narrowed(rows) : rows.scores;
    const Array hits = detail::apply(detail::InTopK(k), {narrow, rows.labels});
    return labels.rank() == 1 ? hits : reshape(hits, labels.shape());
  });
}

}  // namespace sluice
