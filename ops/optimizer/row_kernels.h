// These kernels of `CoalesceRows` and `RowUpdate` serve both devices. A body is called with an entry and with
// `columns(count, f)`, which calls `f` for the columns below `count` that are the caller's: all of them, in a
// vector loop, on the CPU, and one on a GPU. `On::each_row` provides it.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "ops/indexing/kernels.h"
#include "ops/optimizer/row_sparse.h"
#include "ops/optimizer/update.h"

namespace sluice::detail {

/// The first entry of each run of equal rows sums the run, so no atomics are needed.
template <typename T>
struct SumRepeatedRows {
  const std::int64_t* rows;
  const std::int64_t* order;
  const T* values;
  std::int64_t count;
  std::int64_t width;
  std::int64_t table_rows;
  T* sums;

  template <typename Columns>
  SLUICE_HOST_DEVICE void operator()(std::int64_t entry, Columns columns) const {
    const std::int64_t row = rows[order[entry]];
    T* sum = sums + (entry * width);
    if (row < 0 || row >= table_rows || (entry > 0 && rows[order[entry - 1]] == row)) {
      // A GPU carries on after a fault, so a bad row must reach the gradients' norm, and stop the step.
      const T filler = row == kNoRow || (row >= 0 && row < table_rows) ? T{0} : static_cast<T>(NAN);
      return columns(width, [=](std::int64_t i) { sum[i] = filler; });
    }
    const T* first = values + (order[entry] * width);
    columns(width, [=](std::int64_t i) { sum[i] = first[i]; });
    for (std::int64_t next = entry + 1; next < count && rows[order[next]] == row; ++next) {
      const T* term = values + (order[next] * width);
      columns(width, [=](std::int64_t i) { sum[i] += term[i]; });
    }
  }
};

struct ListDistinctRows {
  const std::int64_t* rows;
  const std::int64_t* order;
  std::int64_t table_rows;
  std::int64_t* distinct;
  Fault* fault;

  SLUICE_HOST_DEVICE void operator()(std::int64_t entry) const {
    const std::int64_t row = rows[order[entry]];
    const bool is_inside = row >= 0 && row < table_rows;
    distinct[entry] = is_inside && (entry == 0 || rows[order[entry - 1]] != row) ? row : kNoRow;
    if (is_inside || row == kNoRow) return;
    fault->value = static_cast<double>(row);
    fault->raised = 1;
  }
};

template <typename On>
class CoalesceRowsKernel final : public Kernel {
 public:
  CoalesceRowsKernel(const CoalesceRows& op, const KernelRequest& request)
      : table_rows_(op.table_rows),
        count_(request.inputs[0].shape.size()),
        width_(request.inputs[2].shape.size() / count_),
        dtype_(request.inputs[2].dtype) {
    needs_.checks_values = true;
  }

  void run(const KernelCall& call) const override {
    On::each(call, count_,
             ListDistinctRows{call.input<std::int64_t>(0), call.input<std::int64_t>(1), table_rows_,
                              call.output<std::int64_t>(0), call.fault},
             0);
    dtype_ == DType::float64 ? sum<double>(call) : sum<float>(call);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return "the row " + std::to_string(convert<std::int64_t>(fault.value)) +
           " is outside the range from 0 to " + std::to_string(table_rows_ - 1);
  }

 private:
  template <typename T>
  void sum(const KernelCall& call) const {
    On::each_row(call, count_, width_,
                 SumRepeatedRows<T>{call.input<std::int64_t>(0), call.input<std::int64_t>(1),
                                    call.input<T>(2), count_, width_, table_rows_, call.output<T>(1)});
  }

  std::int64_t table_rows_;
  std::int64_t count_;
  std::int64_t width_;
  DType dtype_;
};

/// Holds what an update reads, and the arrays that it rewrites in place. State that it lacks is null.
template <typename T>
struct RowUpdateArgs {
  /// If this is null, the entries are consecutive pieces of the weight, of which the last may be short.
  const std::int64_t* rows;
  std::int64_t width;
  std::int64_t size;
  bool scales;
  const T* gradient;
  const T* rate;
  const T* gate;
  T* weight;
  T* mean;
  T* square;
  T* velocity;

  /// Returns where an entry's row starts in the weight, or -1 if the entry is padding.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t start(std::int64_t entry) const {
    const std::int64_t row = rows != nullptr ? rows[entry] : entry;
    return row == kNoRow ? -1 : row * width;
  }

  /// Calls `step(index, gradient, rate)` for the caller's elements of an entry, unless the gate is NaN.
  template <typename Columns, typename Step>
  SLUICE_HOST_DEVICE void visit(std::int64_t entry, Columns columns, Step step) const {
    const std::int64_t first = start(entry);
    if (first < 0 || std::isnan(*gate)) return;
    const T factor = scales ? *gate : T{1};
    const T learning_rate = *rate;
    const T* slopes = gradient + (entry * width);
    columns(size - first < width ? size - first : width,
            [=](std::int64_t i) { step(first + i, factor * slopes[i], learning_rate); });
  }
};

template <typename T>
struct StepSgdRows {
  SgdRuleOf<T> rule;
  RowUpdateArgs<T> args;

  template <typename Columns>
  SLUICE_HOST_DEVICE void operator()(std::int64_t entry, Columns columns) const {
    T* weight = args.weight;
    T* velocity = args.velocity;
    // Each loop knows whether the momentum is Nesterov's, so that it has no branch.
    const SgdRuleOf<T> plain{rule.momentum, rule.weight_decay, false};
    if (velocity == nullptr) {
      return args.visit(entry, columns, [=](std::int64_t i, T slope, T rate) {
        weight[i] = sgd_step(plain, {weight[i], T{0}}, slope, rate).weight;
      });
    }
    const auto step = [=](bool nesterov, std::int64_t i, T slope, T rate) {
      const SgdStateOf<T> next = sgd_step(SgdRuleOf<T>{plain.momentum, plain.weight_decay, nesterov},
                                          {weight[i], velocity[i]}, slope, rate);
      weight[i] = next.weight;
      velocity[i] = next.velocity;
    };
    if (rule.nesterov)
      return args.visit(entry, columns, [=](std::int64_t i, T slope, T rate) { step(true, i, slope, rate); });
    args.visit(entry, columns, [=](std::int64_t i, T slope, T rate) { step(false, i, slope, rate); });
  }
};

template <typename T>
struct AdvanceClockInPlace {
  AdamRuleOf<T> rule;
  const T* gate;
  AdamClockOf<T>* clock;

  SLUICE_HOST_DEVICE void operator()(std::int64_t /*item*/) const {
    advance_clock(rule, *gate, *clock, *clock);
  }
};

template <typename T>
struct StepAdamRows {
  AdamRuleOf<T> rule;
  RowUpdateArgs<T> args;
  const AdamClockOf<T>* clock;

  template <typename Columns>
  SLUICE_HOST_DEVICE void operator()(std::int64_t entry, Columns columns) const {
    const AdamClockOf<T> now = *clock;
    AdamRuleOf<T> own = rule;
    // PyTorch's SparseAdam and MXNet add epsilon before the bias correction.
    if (args.rows != nullptr) own.epsilon *= now.root_factor;
    T* weight = args.weight;
    T* mean = args.mean;
    T* square = args.square;
    args.visit(entry, columns, [=](std::int64_t i, T slope, T rate) {
      const AdamStateOf<T> next = adam_step(own, now, {weight[i], mean[i], square[i]}, slope, rate);
      weight[i] = next.weight;
      mean[i] = next.mean;
      square[i] = next.square;
    });
  }
};

template <typename T>
struct StepRmsPropRows {
  RmsPropRuleOf<T> rule;
  RowUpdateArgs<T> args;

  template <typename Columns>
  SLUICE_HOST_DEVICE void operator()(std::int64_t entry, Columns columns) const {
    const RmsPropRuleOf<T> own = rule;
    T* weight = args.weight;
    T* square = args.square;
    T* mean = args.mean;
    T* velocity = args.velocity;
    args.visit(entry, columns, [=](std::int64_t i, T slope, T rate) {
      const RmsPropStateOf<T> next = rms_prop_step(
          own,
          {weight[i], square[i], mean != nullptr ? mean[i] : T{0}, velocity != nullptr ? velocity[i] : T{0}},
          slope, rate);
      weight[i] = next.weight;
      square[i] = next.square;
      if (mean != nullptr) mean[i] = next.mean;
      if (velocity != nullptr) velocity[i] = next.velocity;
    });
  }
};

template <typename On>
class RowUpdateKernel final : public Kernel {
 public:
  RowUpdateKernel(RowUpdate op, const KernelRequest& request)
      : op_(std::move(op)), outputs_(request.outputs.begin(), request.outputs.end()) {
    constexpr std::int64_t kPiece = 1024;
    const Shape& weight = outputs_[0].shape;
    width_ = op_.is_lazy ? weight.size() / weight[0] : std::min(weight.size(), kPiece);
    entries_ = op_.is_lazy ? request.inputs.back().shape.size() : divide_up(weight.size(), width_);
  }

  void run(const KernelCall& call) const override {
    const DType dtype = outputs_[0].dtype;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (call.inputs[i] != call.outputs[i])
        On::each(call, outputs_[i].shape.size(),
                 CopyElement{size_of(dtype), call.inputs[i], call.outputs[i]});
    }
    dtype == DType::float64 ? update<double>(call) : update<float>(call);
  }

 private:
  template <typename T>
  void update(const KernelCall& call) const {
    const std::size_t arrays = outputs_.size();
    RowUpdateArgs<T> args{.rows = op_.is_lazy ? call.input<std::int64_t>(arrays + 3) : nullptr,
                          .width = width_,
                          .size = outputs_[0].shape.size(),
                          .scales = op_.scales,
                          .gradient = call.input<T>(arrays),
                          .rate = call.input<T>(arrays + 1),
                          .gate = call.input<T>(arrays + 2),
                          .weight = call.output<T>(0),
                          .mean = nullptr,
                          .square = nullptr,
                          .velocity = nullptr};
    if (const auto* sgd = std::get_if<SgdRuleOf<double>>(&op_.rule)) {
      if (arrays > 1) args.velocity = call.output<T>(1);
      On::each_row(call, entries_, width_, StepSgdRows<T>{sgd->as<T>(), args});
    } else if (const auto* adam = std::get_if<AdamRuleOf<double>>(&op_.rule)) {
      args.mean = call.output<T>(1);
      args.square = call.output<T>(2);
      auto* clock = call.output<AdamClockOf<T>>(3);
      On::each(call, 1, AdvanceClockInPlace<T>{adam->as<T>(), args.gate, clock});
      On::each_row(call, entries_, width_, StepAdamRows<T>{adam->as<T>(), args, clock});
    } else {
      const auto& rms = std::get<RmsPropRuleOf<double>>(op_.rule);
      args.square = call.output<T>(1);
      if (rms.centered) args.mean = call.output<T>(2);
      if (rms.momentum != 0) args.velocity = call.output<T>(arrays - 1);
      On::each_row(call, entries_, width_, StepRmsPropRows<T>{rms.as<T>(), args});
    }
  }

  RowUpdate op_;
  std::vector<TensorType> outputs_;
  std::int64_t width_;
  std::int64_t entries_;
};

template <typename On>
bool register_row_kernels() noexcept {
  return register_kernel<CoalesceRows, CoalesceRowsKernel<On>>(On::kKind) &&
         register_kernel<RowUpdate, RowUpdateKernel<On>>(On::kKind);
}

}  // namespace sluice::detail
