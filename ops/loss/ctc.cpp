#include "ops/loss/ctc.h"

#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"

namespace sluice::detail {
namespace {

/// Lengths and labels are often made on the host, so they are moved to the scores.
Array integers_beside(const Array& scores, const Array& integers, std::string_view role) {
  require_integers(integers, role);
  return astype(to_device(integers, scores.device()), DType::int64);
}

/// Returns the loss of each sequence of a batch.
Array sequence_losses(const Array& scores, const Array& targets, const Array& frames, const Array& lengths,
                      std::int64_t blank) {
  const Shape& shape = scores.shape();
  const Shape batch{shape[1]};
  require(
      frames.shape() == batch && lengths.shape() == batch &&
          (targets.rank() == 1 || (targets.rank() == 2 && targets.shape()[0] == shape[1])),
      "the scores {} are (T, N, C), and need targets (N, S) and two arrays of lengths (N), but got {}, {} "
      "and {}",
      shape, targets.shape(), frames.shape(), lengths.shape());
  require(blank >= 0 && blank < shape[2], "the blank {} is not one of the {} classes", blank, shape[2]);
  const IntegerOptions near{.device = scores.device()};
  const Array starts =
      targets.rank() == 2 ? arange(shape[1], near) * targets.shape()[1] : cumsum(lengths, 0) - lengths;
  // Padding may hold anything, and would pass a NaN on to its own gradient.
  const Array is_frame = expand_dims(expand_dims(arange(shape[0], near), 1) < frames, -1);
  const Array logarithms = log_softmax(where(is_frame, scores, 0));
  return apply(CtcLoss(blank, is_taping()), {logarithms, targets, starts, frames, lengths});
}

}  // namespace

void CtcLoss::describe(Attributes& attributes) const {
  attributes.add("blank", static_cast<double>(blank));
  if (has_slopes) attributes.add("slopes", 1);
}

std::vector<TensorType> CtcLoss::infer(std::span<const TensorType> inputs) const {
  std::vector results{inputs[0].with(inputs[3].shape)};
  if (has_slopes) results.push_back(inputs[0].with(Layout::row_major));
  return results;
}

std::vector<Array> CtcLoss::gradient(const Backward& backward) const {
  require(!is_taping(), "it has no second derivative");
  return {backward.outputs[1] * expand_dims(backward.gradient(), 1), {}, {}, {}, {}};
}

}  // namespace sluice::detail

namespace sluice {

Array ctc_loss(const Array& log_probs, const Array& targets, const Array& input_lengths,
               const Array& target_lengths, const CtcLossOptions& options, Where where) {
  return detail::composed("ctc_loss", {log_probs, targets, input_lengths, target_lengths}, where, [&] {
    const DType dtype = detail::require_floats({log_probs});
    const DType wide = promote_types(dtype, DType::float32);
    const bool is_single = log_probs.rank() == 2;
    detail::require(is_single || log_probs.rank() == 3, "needs scores (T, N, C) or (T, C), but got {}",
                    log_probs.shape());
    Array scores = astype(log_probs, wide);
    Array labels = detail::integers_beside(scores, targets, "targets");
    Array frames = detail::integers_beside(scores, input_lengths, "input lengths");
    Array lengths = detail::integers_beside(scores, target_lengths, "target lengths");
    if (is_single) {
      scores = expand_dims(scores, 1);
      if (labels.rank() == 1) labels = expand_dims(labels, 0);
      frames = reshape(frames, {frames.size()});
      lengths = reshape(lengths, {lengths.size()});
    }
    Array losses = detail::sequence_losses(scores, labels, frames, lengths, options.blank);
    if (options.zero_infinity) losses = sluice::where(isinf(losses), 0, losses);
    if (options.reduction == LossReduction::mean) {
      losses = mean(losses / maximum(lengths, 1));
    } else if (options.reduction == LossReduction::sum || is_single) {
      losses = sum(losses);
    }
    return astype(losses, detail::call_settings().precision == DType::float32 ? dtype : wide);
  });
}

}  // namespace sluice
