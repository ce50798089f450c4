#include <sluice/ops.h>

#include <algorithm>
#include <numeric>

#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/elementwise/elementwise.h"
#include "ops/loss/loss.h"

namespace sluice::detail {
namespace {

Array with_axis_last(const Array& x, int axis) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return axis == x.rank() - 1 ? x : transpose(x, order);
}

/// Returns each row's −Σ share·log softmax. A class whose share is 0 adds nothing, even if its logit is −∞.
Array entropies(const Array& scores, const Array& shares) {
  const Array logarithms = log_softmax(scores);
  return -sum(shares * where(isinf(logarithms) & (shares == 0), 0, logarithms), -1);
}

}  // namespace

Array weighted_cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options,
                             bool is_soft) {
  const DType dtype = require_floats({logits});
  const int axis = checked_axis(logits.shape(), options.axis);
  const Array& weights = options.class_weights;
  const double smoothing = options.smoothing;
  if (!is_soft && !weights.defined())
    return cross_entropy(with_axis_last(logits, axis), labels,
                         {smoothing, options.ignored_label, options.reduction});
  const std::int64_t classes = logits.shape()[axis];
  require(smoothing >= 0 && smoothing <= 1, "the smoothing must be from 0 to 1, but is {}", smoothing);
  require(classes > 0, "the logits {} have no classes", logits.shape());
  require(!weights.defined() || weights.shape() == Shape{classes},
          "the class weights must be ({}), but are {}", classes,
          weights.defined() ? weights.shape() : Shape());
  require(!is_soft || !options.ignored_label, "soft labels have no label to ignore");

  const DType wide = promote_types(dtype, DType::float32);
  const Array scores = astype(with_axis_last(logits, axis), wide);
  const double even_share = smoothing / static_cast<double>(classes);
  Array losses;
  Array divisor;
  if (is_soft) {
    const Array shares = (astype(with_axis_last(labels, axis), wide) * (1 - smoothing)) + even_share;
    losses = entropies(scores, weights.defined() ? shares * astype(weights, wide) : shares);
  } else {
    losses = cross_entropy(scores, labels,
                           {.ignored_label = options.ignored_label, .reduction = LossReduction::none});
    const Array counts = options.ignored_label ? labels != *options.ignored_label
                                               : ones(labels.shape(), {DType::boolean, labels.device()});
    // A label that is no class has failed above, with a better message than `take` would give.
    const Array own =
        masked(take(astype(weights, wide), clip(astype(labels, DType::int64), 0, classes - 1)), counts);
    // A class of weight 0 adds nothing, even if its logit is −∞.
    losses = where(isinf(losses) & (own == 0), 0, losses) * own * (1 - smoothing);
    if (smoothing > 0)
      losses = losses +
               masked(entropies(masked(scores, expand_dims(counts, -1)), astype(weights, wide) * even_share),
                      counts);
    divisor = sum(own);
  }
  if (options.reduction == LossReduction::sum) losses = sum(losses);
  if (options.reduction == LossReduction::mean)
    losses = is_soft ? mean(losses) : sum(losses) / where(divisor == 0, 1, divisor);
  return astype(losses, call_settings().precision == DType::float32 ? dtype : wide);
}

}  // namespace sluice::detail
