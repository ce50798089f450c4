#include <sluice/autograd.h>
#include <sluice/metrics.h>
#include <sluice/ops.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/nn/dependence.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"
#include "ops/elementwise/elementwise.h"

namespace sluice::metrics {
namespace {

using detail::require;

/// Runs `work` as a part of the operands' graph, if they have one, with gradients disabled.
template <typename Work>
void as_metric(std::span<const Array> operands, Where where, Work work) {
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  const NoGrad constant;
  detail::checked_call("metric", where, [&] {
    const detail::RecordingScope scope(detail::recorder_for(operands));
    work();
  });
}

}  // namespace

void Metric::Sum::add(const Array& term) {
  const Array near = to_device(term, rounded.device());
  // The updates are in place, so that a term that fails leaves both arrays unchanged.
  dropped += near - ((rounded + near) - rounded);
  rounded += near;
}

double Metric::Sum::read(Where where) const {
  const double most = rounded.item<float>(where);
  return std::isfinite(most) ? most + dropped.item<float>(where) : most;
}

Metric::Metric(Where where) {
  as_metric({}, where, [&] {
    require(detail::active_recorder() == nullptr,
            "it would start afresh at every call; make it outside the compiled function");
    total_ = {.rounded = zeros({}), .dropped = zeros({})};
    count_ = {.rounded = zeros({}), .dropped = zeros({})};
  });
}

double Metric::total(Where where) const { return total_.read(where); }
double Metric::count(Where where) const { return count_.read(where); }
double Metric::mean(Where where) const { return total(where) / count(where); }

void Metric::reset(Where where) {
  as_metric({}, where, [&] {
    for (Array array : {total_.rounded, total_.dropped, count_.rounded, count_.dropped}) {
      array.assign(zeros({}, {.device = array.device()}));
    }
  });
}

void Metric::accumulate(const Array& values, const Array& weights, double weight, Where where) {
  as_metric(std::array{values, weights}, where, [&] {
    const Array wide = astype(values, DType::float32);
    Array term;
    Array count;
    if (weights.defined()) {
      require(detail::broadcasts_to(weights.shape(), values.shape()), "the weights {} do not broadcast to {}",
              weights.shape(), values.shape());
      const Array each =
          broadcast_to(astype(to_device(weights, values.device()), DType::float32), values.shape());
      term = sum(detail::masked(wide, abs(each)) * each);  // a value of weight 0 may even be NaN
      count = sum(each);
    } else {
      require(std::isfinite(weight) && weight >= 0, "the weight must be finite and not negative, but is {}",
              weight);
      term = weight == 1 ? sum(wide) : sum(wide) * weight;
      count = full({}, weight * static_cast<double>(values.size()), {.device = term.device()});
    }
    total_.add(term);
    count_.add(count * detail::one_depending_on(term));  // a batch that fails is left out of both sums
  });
}

void Mean::add(const Array& values, double weight, Where where) { accumulate(values, {}, weight, where); }
void Mean::add(const Array& values, const Array& weights, Where where) {
  accumulate(values, weights, 1, where);
}

Accuracy::Accuracy(int top_k, Where where) : Metric(where), top_k_(top_k) {
  detail::checked_call("Accuracy", where,
                       [&] { require(top_k >= 1, "k must be at least 1, but is {}", top_k); });
}

void Accuracy::add(const Array& scores, const Array& labels, const Array& weights, Where where) {
  as_metric(std::array{scores, labels}, where, [&] {
    const Shape& shape = scores.shape();
    require(shape.rank() == labels.rank() + 1 &&
                std::equal(labels.shape().begin(), labels.shape().end(), shape.begin()),
            "the labels {} must have all but the last axis of the scores {}", labels.shape(), shape);
    const Array hits = in_top_k(reshape(scores, {labels.size(), shape[labels.rank()]}),
                                to_device(reshape(labels, {labels.size()}), scores.device()), top_k_);
    const Array near = to_device(labels, scores.device());
    const Array is_class = astype(logical_and(near >= 0, near < shape[labels.rank()]), DType::float32);
    require(!weights.defined() || detail::broadcasts_to(weights.shape(), labels.shape()),
            "the weights {} do not broadcast to {}", weights.defined() ? weights.shape() : Shape{},
            labels.shape());
    accumulate(reshape(hits, labels.shape()),
               weights.defined() ? is_class * to_device(weights, scores.device()) : is_class, 1, where);
  });
}

void Perplexity::add(const Array& loss, double tokens, Where where) { accumulate(loss, {}, tokens, where); }
void Perplexity::add(const Array& loss, const Array& tokens, Where where) {
  accumulate(loss, tokens, 1, where);
}
double Perplexity::value(Where where) const { return std::exp(mean(where)); }

}  // namespace sluice::metrics
