// Computes the CTC loss on either device, by the forward-backward algorithm of Graves et al. (2006).
//
// A target of L labels has 2L + 1 states: its labels, with a blank before, between and after them. Two
// lattices hold, for each frame and state, the log-probability of all the paths that lead there from the
// start (alpha) and from the end (beta). Beta is the alpha of the reversed frames and labels, so one
// recursion fills both, side by side. They are in double precision, since a posterior is the exponential of a
// small difference between sums that grow with the number of frames.
#pragma once

#include <cmath>
#include <string>

#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/loss/ctc.h"

namespace sluice::detail {

inline constexpr double kLogOfZero = -HUGE_VAL;

/// Returns log(eᵃ + eᵇ + eᶜ), which is NaN if any of them is.
SLUICE_HOST_DEVICE double log_of_sum(double a, double b, double c) {
  const double higher = a > b ? a : b;
  const double lower = a > b ? b : a;
  const double peak = higher > c ? higher : c;
  const double other = higher > c ? c : higher;
  if (!(peak > kLogOfZero)) return a + b + c;
  // A term this far below the peak is lost in rounding.
  const auto share = [&](double x) { return x - peak < -37 ? 0 : std::exp(x - peak); };
  return peak + std::log(1 + share(lower) + share(other));
}

/// Says which operand raised the fault.
enum class CtcFault : std::uint8_t { none, input_length, target_length, total_length, label };

struct CtcSequence {
  std::int64_t frames;
  std::int64_t length;
  const std::int64_t* labels;
  /// This is where its part of a lattice begins, which has a row of `states()` for each frame.
  std::int64_t offset;

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t states() const { return (2 * length) + 1; }
};

template <typename T>
struct CtcOperands {
  std::int64_t frames;
  std::int64_t batch;
  std::int64_t classes;
  std::int64_t blank;
  /// These count the labels of the whole batch, and the most that one sequence may have.
  std::int64_t all_labels;
  std::int64_t most_labels;
  bool is_concatenated;
  const T* logarithms;
  const std::int64_t* labels;
  const std::int64_t* starts;
  const std::int64_t* input_lengths;
  const std::int64_t* target_lengths;
  double* alpha;
  double* beta;

  [[nodiscard]] SLUICE_HOST_DEVICE CtcFault check_lengths(std::int64_t n) const {
    if (input_lengths[n] < 0 || input_lengths[n] > frames) return CtcFault::input_length;
    if (target_lengths[n] < 0 || target_lengths[n] > most_labels) return CtcFault::target_length;
    const bool fits = starts[n] >= 0 && starts[n] <= all_labels - target_lengths[n];
    return fits ? CtcFault::none : CtcFault::total_length;
  }
  /// A sequence with a bad length has no frames and no labels.
  [[nodiscard]] SLUICE_HOST_DEVICE CtcSequence sequence(std::int64_t n) const {
    if (check_lengths(n) != CtcFault::none) return {0, 0, nullptr, 0};
    return {input_lengths[n], target_lengths[n], labels + starts[n], ((2 * starts[n]) + n) * frames};
  }
  [[nodiscard]] SLUICE_HOST_DEVICE bool is_label(std::int64_t label) const {
    return label >= 0 && label < classes && label != blank;
  }
  /// Returns the class that a state emits. A bad label counts as the blank, so that no read is out of range.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t class_at(const CtcSequence& own, std::int64_t state) const {
    return state % 2 == 1 && is_label(own.labels[state / 2]) ? own.labels[state / 2] : blank;
  }
  /// Returns the log-probability of the target, once alpha is filled.
  [[nodiscard]] SLUICE_HOST_DEVICE double likelihood(const CtcSequence& own) const {
    if (own.frames == 0) return own.length == 0 ? 0 : kLogOfZero;
    const double* end = alpha + own.offset + (own.frames * own.states());
    return log_of_sum(end[-1], own.length > 0 ? end[-2] : kLogOfZero, kLogOfZero);
  }
};

/// A group is one lattice of one sequence: first every alpha, and then every beta. A step fills one row.
template <typename T>
struct FillCtcLattice {
  CtcOperands<T> in;

  SLUICE_HOST_DEVICE void operator()(std::int64_t group, std::int64_t step, int lane, int lanes) const {
    const bool is_beta = group >= in.batch;
    const std::int64_t n = is_beta ? group - in.batch : group;
    const CtcSequence own = in.sequence(n);
    if (step >= own.frames) return;
    const std::int64_t states = own.states();
    const T* frame =
        in.logarithms + ((((is_beta ? own.frames - 1 - step : step) * in.batch) + n) * in.classes);
    double* row = (is_beta ? in.beta : in.alpha) + own.offset + (step * states);
    const auto class_at = [&](std::int64_t state) {
      return in.class_at(own, is_beta ? states - 1 - state : state);
    };
    for (std::int64_t state = lane; state < states; state += lanes) {
      const std::int64_t emitted = class_at(state);
      double arriving = state < 2 ? 0 : kLogOfZero;
      if (step > 0) {
        // A path stays, advances, or skips the blank between two labels that differ.
        const double* before = row - states + state;
        const bool may_skip = state >= 2 && emitted != class_at(state - 2);
        arriving =
            log_of_sum(before[0], state >= 1 ? before[-1] : kLogOfZero, may_skip ? before[-2] : kLogOfZero);
      }
      row[state] = arriving + frame[emitted];
    }
  }
};

/// An item checks one sequence, and writes its loss.
template <typename T>
struct WriteCtcLoss {
  CtcOperands<T> in;
  T* losses;
  Fault* fault;

  SLUICE_HOST_DEVICE void operator()(std::int64_t n) const {
    const CtcSequence own = in.sequence(n);
    CtcFault found = in.check_lengths(n);
    std::int64_t value = found == CtcFault::input_length ? in.input_lengths[n] : in.target_lengths[n];
    if (found == CtcFault::none && in.is_concatenated && n == in.batch - 1 &&
        in.starts[n] + own.length != in.all_labels)
      found = CtcFault::total_length;
    for (std::int64_t i = 0; i < own.length && found == CtcFault::none; ++i) {
      value = own.labels[i];
      if (!in.is_label(value)) found = CtcFault::label;
    }
    losses[n] = static_cast<T>(found == CtcFault::none ? 0 - in.likelihood(own) : NAN);
    if (found == CtcFault::none || fault->raised != 0) return;
    // GPU threads may race to report, so with several mistakes the value may be that of another.
    fault->value = static_cast<double>(value);
    fault->raised = static_cast<std::int32_t>(found);
  }
};

template <typename T>
struct ClearCtcSlope {
  T* slopes;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const { slopes[element] = 0; }
};

/// An item owns one frame of one sequence, and subtracts each state's posterior from the slope of its class.
template <typename T>
struct WriteCtcSlopes {
  CtcOperands<T> in;
  T* slopes;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t time = item / in.batch;
    const CtcSequence own = in.sequence(item % in.batch);
    if (time >= own.frames) return;
    const double likelihood = in.likelihood(own);
    if (likelihood == kLogOfZero) return;
    const std::int64_t states = own.states();
    const double* alpha = in.alpha + own.offset + (time * states);
    const double* beta = in.beta + own.offset + ((own.frames - 1 - time) * states);
    const std::int64_t first = item * in.classes;
    for (std::int64_t state = 0; state < states; ++state) {
      const double through = alpha[state] + beta[states - 1 - state];
      if (through == kLogOfZero) continue;
      // Both lattices include this frame's emission.
      const std::int64_t element = first + in.class_at(own, state);
      slopes[element] -= std::exp(static_cast<T>(through - in.logarithms[element] - likelihood));
    }
  }
};

template <typename On>
class CtcKernel final : public Kernel {
 public:
  CtcKernel(const CtcLoss& op, const KernelRequest& request)
      : op_(op), scores_(request.inputs[0]), targets_(request.inputs[1].shape) {
    cells_ = scores_.shape[0] * ((2 * targets_.size()) + scores_.shape[1]);
    alpha_ = Scratch(needs_.workspace, cells_ * sizeof(double));
    if (op.has_slopes) beta_ = Scratch(needs_.workspace, cells_ * sizeof(double));
    needs_.checks_values = true;
    needs_.cycles = static_cast<double>(kCostOfCell * cells_);
  }

  void run(const KernelCall& call) const override {
    scores_.dtype == DType::float64 ? run_as<double>(call) : run_as<float>(call);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    using std::to_string;
    const std::string value = to_string(convert<std::int64_t>(fault.value));
    switch (static_cast<CtcFault>(fault.raised)) {
      case CtcFault::input_length:
        return "the input length " + value + " is not from 0 to " + to_string(scores_.shape[0]);
      case CtcFault::target_length:
        return "the target length " + value + " is not from 0 to " + to_string(targets_[-1]);
      case CtcFault::total_length:
        return "the target lengths do not add up to the " + to_string(targets_.size()) + " labels";
      default:
        return "the label " + value + " must be from 0 to " + to_string(scores_.shape[2] - 1) +
               ", and not the blank " + to_string(op_.blank);
    }
  }

 private:
  static constexpr std::int64_t kCostOfCell = 64;

  template <typename T>
  void run_as(const KernelCall& call) const {
    using std::int64_t;
    const Shape& shape = scores_.shape;
    const CtcOperands<T> in{.frames = shape[0],
                            .batch = shape[1],
                            .classes = shape[2],
                            .blank = op_.blank,
                            .all_labels = targets_.size(),
                            .most_labels = targets_[-1],
                            .is_concatenated = targets_.rank() == 1,
                            .logarithms = call.input<T>(0),
                            .labels = call.input<int64_t>(1),
                            .starts = call.input<int64_t>(2),
                            .input_lengths = call.input<int64_t>(3),
                            .target_lengths = call.input<int64_t>(4),
                            .alpha = alpha_.in<double>(call.workspace),
                            .beta = beta_.in<double>(call.workspace)};
    const int64_t cost_of_row = kCostOfCell * ((2 * in.all_labels / in.batch) + 1);
    On::each_in_steps(call, op_.has_slopes ? 2 * in.batch : in.batch, in.frames, FillCtcLattice<T>{in},
                      cost_of_row);
    On::each(call, in.batch, WriteCtcLoss<T>{in, call.output<T>(0), call.fault}, 0);
    if (!op_.has_slopes || in.frames == 0 || On::has_failed(call)) return;
    On::each(call, shape.size(), ClearCtcSlope<T>{call.output<T>(1)}, 1);
    On::each(call, in.frames * in.batch, WriteCtcSlopes<T>{in, call.output<T>(1)}, cost_of_row);
  }

  CtcLoss op_;
  TensorType scores_;
  Shape targets_;
  std::int64_t cells_;
  Scratch alpha_;
  Scratch beta_;
};

}  // namespace sluice::detail
