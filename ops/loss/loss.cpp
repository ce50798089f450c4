#include "ops/loss/loss.h"

#include <fmt/format.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/loss.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {
namespace detail {
namespace {

/// The type of one float for each row.
TensorType check_scores_and_labels(std::span<const TensorType> inputs) {
  require_floats(inputs.first(1));
  const Shape& scores = inputs[0].shape;
  const Shape& labels = inputs[1].shape;
  require(scores.rank() == 2 && scores[1] > 0 && labels == Shape{scores[0]},
          "needs scores (N, classes) and labels (N), but got {} and {}", scores, labels);
  return inputs[0].with(labels);
}

}  // namespace

std::vector<TensorType> CrossEntropy::infer(std::span<const TensorType> inputs) const {
  return {check_scores_and_labels(inputs), inputs[0]};
}

Saved CrossEntropy::saves(Slots /*wanted*/) const { return {.inputs = slots(0), .outputs = slots(1)}; }

std::vector<Array> CrossEntropy::gradient(const Backward& backward) const {
  const Array& logits = backward.inputs[0];
  const Array& of_losses = backward.gradients[0];
  const Array& of_softmax = backward.gradients[1];
  Array total;
  if (of_losses.defined()) total = backward.outputs[1] * reshape(of_losses, {logits.shape()[0], 1});
  if (of_softmax.defined()) {  // only when a gradient is differentiated
    const ReduceOptions rows{.axes = {1}, .keepdims = true};
    const Array powers = exp(logits - max(logits, rows));
    const Array softmax = powers / sum(powers, rows);
    const Array through_softmax = softmax * (of_softmax - sum(of_softmax * softmax, rows));
    total = total.defined() ? total + through_softmax : through_softmax;
  }
  return {total, {}};
}

std::string bad_label_message(double label, std::int64_t classes) {
  return fmt::format("the label {} is not one of the {} classes, 0 to {}", label, classes, classes - 1);
}

void InTopK::describe(Attributes& attributes) const { attributes.add("k", k); }

std::vector<TensorType> InTopK::infer(std::span<const TensorType> inputs) const {
  require(k > 0, "k must be positive, but is {}", k);
  return {check_scores_and_labels(inputs)};
}

}  // namespace detail

Array cross_entropy(const Array& logits, const Array& labels, Where where) {
  return mean(detail::apply(detail::CrossEntropy(), {logits, labels}, where), {}, where);
}

Array in_top_k(const Array& scores, const Array& labels, int k, Where where) {
  return detail::apply(detail::InTopK(k), {scores, labels}, where);
}

}  // namespace sluice
