// Defines the portable kernels of `Recurrence` and its gradient. Each time step is a matmul with the hidden
// weight and an elementwise cell update.
#pragma once

#include <array>

#include "ops/indexing/kernels.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/matmul.h"
#include "ops/recurrent/cells.h"

namespace sluice::detail {

/// Repeatedly multiplies `rows` rows by a weight, or by its transpose, with the device's usual matmul kernel.
class RepeatedMatmul {
 public:
  RepeatedMatmul(std::int64_t rows, const TensorType& weight, bool transposed, std::size_t& workspace) {
    const Matmul op(false, transposed);
    const std::array inputs{weight.with(Shape{rows, weight.shape[transposed ? 1 : 0]}), weight};
    kernel_ = prepare_kernel(op, {inputs, op.infer(inputs), weight.device});
    scratch_ = Scratch(workspace, kernel_->needs().workspace);
  }

  /// Returns the weight in the form that `run` takes.
  [[nodiscard]] static const void* prepare(const KernelCall& /*call*/, const void* weight) { return weight; }
  void run(const KernelCall& call, const void* x, const void* weight, void* result) const {
    const std::array inputs{x, weight};
    kernel_->run({inputs, {&result, 1}, scratch_.in(call.workspace), call.stream});
  }

 private:
  std::shared_ptr<const Kernel> kernel_;
  Scratch scratch_;
};

/// The matmul never reads or writes one time step's slice of an array, because a slice might be misaligned.
template <typename On, typename T, typename Product>
class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(const Recurrence& op, const KernelRequest& request)
      : RecurrenceKernel(op.cell, op.reverse, true, request) {
    needs_.checks_values = op.checks_lengths;
  }
  RecurrenceKernel(const RecurrenceBackward& op, const KernelRequest& request)
      : RecurrenceKernel(op.cell, !op.reverse, false, request) {}

  void run(const KernelCall& call) const override {
    if (needs_.checks_values) {
      On::each(call, sequences_, CheckRange{call.input<std::int64_t>(4), 0, steps_ + 1, call.fault}, 0);
      if (On::has_failed(call)) return;
    }
    const std::int64_t planes = cell_ == Cell::lstm ? 2 : 1;
    On::each(call, planes * sequences_ * units_, SumInto<T>{call.input<T>(3), nullptr, call.output<T>(1)});
    if (cell_ == Cell::lstm) return forward_ ? forward<Cell::lstm>(call) : backward<Cell::lstm>(call);
    forward_ ? forward<Cell::gru>(call) : backward<Cell::gru>(call);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return "the length " + std::to_string(convert<std::int64_t>(fault.value)) +
           " is outside the range from 0 to " + std::to_string(steps_);
  }

 private:
  static constexpr std::int64_t kCostOfCell = 8;

  RecurrenceKernel(Cell cell, bool descending, bool is_forward, const KernelRequest& request)
      : cell_(cell),
        descending_(descending),
        forward_(is_forward),
        steps_(request.inputs[0].shape[0]),
        sequences_(request.inputs[0].shape[1]),
        units_(request.inputs[1].shape[1]),
        product_(
            sequences_,
            {request.inputs[1].shape, dtype_of<T>, On::kKind == Device::Kind::cpu ? cpu() : request.device},
            is_forward, needs_.workspace),
        terms_(needs_.workspace, sequences_ * gate_blocks(cell) * units_ * sizeof(T)),
        through_weight_(needs_.workspace, is_forward ? 0 : sequences_ * units_ * sizeof(T)) {}

  [[nodiscard]] StepPlace place(const KernelCall& call, std::int64_t step) const {
    return {descending_ ? steps_ - 1 - step : step, sequences_, units_, call.input<std::int64_t>(4)};
  }

  template <Cell Kind>
  void forward(const KernelCall& call) const {
    const void* weight = product_.prepare(call, call.inputs[1]);
    T* state = call.output<T>(1);
    T* terms = terms_.in<T>(call.workspace);
    for (std::int64_t step = 0; step < steps_; ++step) {
      const StepPlace at = place(call, step);
      const std::int64_t done = at.time * sequences_ * units_;
      product_.run(call, state, weight, terms);
      On::each_cell(call, sequences_, units_,
                    StepForward<T, Kind>{at, call.input<T>(0) + (done * gate_blocks(Kind)), terms,
                                         call.input<T>(2), state, call.output<T>(0) + done,
                                         call.output<T>(2) + done, call.output<T>(3) + (done * kSavedBlocks)},
                    kCostOfCell);
    }
  }

  template <Cell Kind>
  void backward(const KernelCall& call) const {
    const void* weight = product_.prepare(call, call.inputs[1]);
    T* state = call.output<T>(1);
    T* terms = terms_.in<T>(call.workspace);
    T* through_weight = through_weight_.in<T>(call.workspace);
    On::each(call, sequences_ * units_, SumInto<T>{nullptr, nullptr, through_weight});
    for (std::int64_t step = 0; step < steps_; ++step) {
      const StepPlace at = place(call, step);
      const std::int64_t done = at.time * sequences_ * units_;
      const std::int64_t gates = done * gate_blocks(Kind);
      On::each_cell(
          call, sequences_, units_,
          StepBackward<T, Kind>{at, call.input<T>(0) + done, call.input<T>(2) + (done * kSavedBlocks),
                                through_weight, state, call.output<T>(0) + gates,
                                Kind == Cell::gru ? call.output<T>(2) + gates : nullptr, terms},
          kCostOfCell);
      product_.run(call, terms, weight, through_weight);
    }
    On::each(call, sequences_ * units_, SumInto<T>{state, through_weight, state});
  }

  Cell cell_;
  bool descending_;
  bool forward_;
  std::int64_t steps_;
  std::int64_t sequences_;
  std::int64_t units_;
  Product product_;
  Scratch terms_;
  Scratch through_weight_;
};

/// Registers the forward and backward kernels. `Product` is the matmul implementation.
template <typename On, typename Product = RepeatedMatmul>
bool register_recurrence_kernels() noexcept {
  using OfFloats = RecurrenceKernel<On, float, Product>;
  using OfDoubles = RecurrenceKernel<On, double, Product>;
  return register_kernel<Recurrence, OfFloats>(On::kKind) &&
         register_kernel<RecurrenceBackward, OfFloats>(On::kKind) &&
         register_kernel<Recurrence, OfDoubles>(On::kKind,
                                                {.floats = Floats::all, .accepts = is_float64_or_integral}) &&
         register_kernel<RecurrenceBackward, OfDoubles>(
             On::kKind, {.floats = Floats::all, .accepts = is_float64_or_integral});
}

}  // namespace sluice::detail
