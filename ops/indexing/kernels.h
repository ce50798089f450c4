// These kernels of the indexing operators can run on either device, but the CPU has its own `Take` and
// `Scatter`.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "ops/indexing/indexing.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/math.h"
#include "ops/kernel/rounding.h"
#include "ops/kernel/walks.h"

namespace sluice::detail {

/// Raises the fault for a value outside [lowest, end).
struct CheckRange {
  const std::int64_t* values;
  std::int64_t lowest;
  std::int64_t end;
  Fault* fault;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    if (values[item] >= lowest && values[item] < end) return;
    // GPU threads may race to report. Each store is atomic, so the value is one of the bad values.
    fault->value = static_cast<double>(values[item]);
    fault->raised = 1;
  }
};

struct FindRow {
  struct Axis {
    const std::int64_t* indices;
    std::int64_t size;
    std::int64_t stride;
  };

  StridedWalk before;
  StridedWalk after;
  std::int64_t picks;
  std::int64_t after_count;
  int axis_count;
  Axis axes[StridedWalk::kMaxAxes];  // NOLINT(modernize-avoid-c-arrays): also compiled for the GPU
  const std::int64_t* offset;
  std::int64_t* rows;
  Fault* fault;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t outer = item / after_count;
    std::int64_t row = *offset + before.at(outer / picks).first + after.at(item % after_count).first;
    for (int i = 0; i < axis_count; ++i) {
      const std::int64_t index = axes[i].indices[outer % picks];
      if (index < -axes[i].size || index >= axes[i].size) {
        fault->value = static_cast<double>(index);
        fault->raised = i + 1;
        rows[item] = -1;
        return;
      }
      row += (index < 0 ? index + axes[i].size : index) * axes[i].stride;
    }
    rows[item] = row;
  }
};

template <typename On>
class RowIndicesKernel final : public Kernel {
 public:
  RowIndicesKernel(const RowIndices& op, const KernelRequest& request)
      : op_(op), count_(request.outputs[0].shape.size()) {
    body_.before = strided_walk(op.before.shape, op.before.strides);
    body_.after = strided_walk(op.after.shape, op.after.strides);
    body_.picks = request.inputs[1].shape.size();
    body_.after_count = op.after.shape.size();
    body_.axis_count = op.sizes.rank();
    needs_.checks_values = true;
  }

  void run(const KernelCall& call) const override {
    FindRow body = body_;
    for (int i = 0; i < body.axis_count; ++i)
      body.axes[i] = {call.input<std::int64_t>(i + 1), op_.sizes[i], op_.strides[i]};
    body.offset = call.input<std::int64_t>(0);
    body.rows = call.output<std::int64_t>(0);
    body.fault = call.fault;
    On::each(call, count_, body, 0);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return "the index " + std::to_string(convert<std::int64_t>(fault.value)) + " is outside axis " +
           std::to_string(op_.users_axes[fault.raised - 1]) + ", of size " +
           std::to_string(op_.sizes[fault.raised - 1]);
  }

 private:
  RowIndices op_;
  std::int64_t count_;
  FindRow body_{};
};

struct Picks {
  GatherShape picking;
  const std::int64_t* indices;

  /// Returns the table index for element (row of outer·count, column), which is negative if out of range.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t place(std::int64_t row, std::int64_t nth,
                                                      std::int64_t column) const {
    const std::int64_t index = indices[picking.per_element ? (row * picking.inner) + column : nth];
    if (index < 0) return picking.wraps ? index + picking.size : -1;
    return index < picking.size ? index : -1;
  }
};

struct TakeCell {
  Picks picks;
  std::size_t element_bytes;
  const void* table;
  void* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
    const GatherShape& sizes = picks.picking;
    const std::int64_t place = picks.place(row, row % sizes.count, column);
    const std::int64_t source = ((((row / sizes.count) * sizes.size) + place) * sizes.inner) + column;
    with_word_type(element_bytes, [&](auto zero) {
      using Word = decltype(zero);
      // The all-ones pattern is NaN in every float type, so an optimiser will not use a GPU's failed step.
      static_cast<Word*>(result)[(row * sizes.inner) + column] =
          place < 0 ? static_cast<Word>(~zero) : static_cast<const Word*>(table)[source];
    });
  }
};

struct CopyElement {
  std::size_t element_bytes;
  const void* from;
  void* to;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    copy_element(element_bytes, from, element, to, element);
  }
};

/// Says what one pass of a scatter does with a value and the element at its position.
enum class ScatterPass : std::uint8_t { replace, add, max, min };

inline std::vector<ScatterPass> passes_of(const Scatter& op) {
  return {op.adds ? ScatterPass::add : ScatterPass::replace};
}

/// To leave the table's elements out, a first pass replaces each by one of its values.
inline std::vector<ScatterPass> passes_of(const ScatterExtreme& op) {
  const ScatterPass pass = op.is_maximum ? ScatterPass::max : ScatterPass::min;
  return op.includes_self ? std::vector{pass} : std::vector{ScatterPass::replace, pass};
}

/// A NaN wins, whichever side it is on.
template <typename T>
SLUICE_HOST_DEVICE T extreme_of(bool is_maximum, T held, T value) {
  return (is_maximum ? value > held : value < held) || is_nan(value) ? value : held;
}

template <typename T>
SLUICE_HOST_DEVICE T after_pass(ScatterPass pass, T held, T value) {
  if (pass == ScatterPass::replace) return value;
  return pass == ScatterPass::add ? static_cast<T>(held + value)
                                  : extreme_of(pass == ScatterPass::max, held, value);
}

/// Calls `visit` with a zero of the type in which a pass treats the elements.
template <typename Visit>
SLUICE_HOST_DEVICE void with_scatter_type(DType dtype, ScatterPass pass, Visit visit) {
  if (dtype == DType::float16 || dtype == DType::bfloat16)
    return visit(std::uint16_t{});  // only to replace values
  if (dtype == DType::float32) return visit(0.0F);
  if (dtype == DType::float64) return visit(0.0);
  if (dtype == DType::int64)  // only unsigned sums may wrap around
    return pass == ScatterPass::add ? visit(std::uint64_t{}) : visit(std::int64_t{});
  if (dtype == DType::int32) return visit(std::uint32_t{});
  dtype == DType::uint8 ? visit(std::uint8_t{}) : visit(false);
}

/// Each work item owns a part of one column of the table, and scans all the indices in order for those that
/// fall in its part. The scatter therefore needs no atomics and is deterministic.
struct ScatterLine {
  Picks picks;
  ScatterPass pass;
  /// A column has `down` parts of this height.
  std::int64_t height;
  std::int64_t down;
  const void* values;
  Elements table;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    with_scatter_type(table.dtype, pass, [&](auto zero) { scatter<decltype(zero)>(item); });
  }

 private:
  template <typename T>
  SLUICE_HOST_DEVICE void scatter(std::int64_t item) const {
    const GatherShape& sizes = picks.picking;
    const std::int64_t column = item % sizes.inner;
    const std::int64_t top = item / sizes.inner % down * height;
    const std::int64_t outer = item / sizes.inner / down;
    T* line = table.as<T>() + (outer * sizes.size * sizes.inner) + column;
    for (std::int64_t nth = 0, row = outer * sizes.count; nth < sizes.count; ++nth, ++row) {
      const std::int64_t place = picks.place(row, nth, column);
      if constexpr (std::is_floating_point_v<T>) {  // as in `Take`, a bad index must reach the loss
        if (top == 0 && place < 0 && !sizes.is_checked) *line = static_cast<T>(NAN);
      }
      if (place < top || place >= top + height) continue;
      const T value = static_cast<const T*>(values)[(row * sizes.inner) + column];
      T& held = line[place * sizes.inner];
      held = after_pass(pass, held, value);
    }
  }
};

template <typename On>
class IndexKernel : public Kernel {
 public:
  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return "the index " + std::to_string(convert<std::int64_t>(fault.value)) + " is outside the range from " +
           std::to_string(lowest()) + " to " + std::to_string(picking_.size - 1);
  }

 protected:
  IndexKernel(const GatherShape& picking, const KernelRequest& request)
      : picking_(picking), dtype_(request.inputs[0].dtype), indices_(request.inputs[1].shape.size()) {
    needs_.checks_values = !picking.is_checked;
    // One index for a whole row is read as such, and not spread along the row.
    const Region* view = request.view(1);
    if (!picking.per_element || view == nullptr || picking.outer > 1) return;
    const std::optional<Region> rows = view->reshaped({picking.count, picking.inner});
    if (!rows || rows->strides != Shape{1, 0}) return;
    needs_.strided_inputs = slots(1);
    picking_.per_element = false;
    indices_ = picking.count;
  }

  /// Checks the indices, and returns whether the kernel should continue.
  [[nodiscard]] bool check(const KernelCall& call) const {
    if (picking_.is_checked) return true;
    On::each(call, indices_, CheckRange{call.input<std::int64_t>(1), lowest(), picking_.size, call.fault}, 0);
    return !On::has_failed(call);
  }

  GatherShape picking_;
  DType dtype_;
  std::int64_t indices_;

 private:
  [[nodiscard]] std::int64_t lowest() const { return picking_.wraps ? -picking_.size : 0; }
};

template <typename On>
class TakeKernel final : public IndexKernel<On> {
 public:
  TakeKernel(const Take& op, const KernelRequest& request) : IndexKernel<On>(op.picking, request) {}

  void run(const KernelCall& call) const override {
    if (!this->check(call)) return;
    const GatherShape& sizes = this->picking_;
    On::each_cell(
        call, sizes.outer * sizes.count, sizes.inner,
        TakeCell{
            {sizes, call.input<std::int64_t>(1)}, size_of(this->dtype_), call.inputs[0], call.outputs[0]});
  }
};

template <typename On>
class ScatterKernel : public IndexKernel<On> {
 public:
  template <typename ScatterOp>
  ScatterKernel(const ScatterOp& op, const KernelRequest& request)
      : IndexKernel<On>(op.picking, request), passes_(passes_of(op)) {}

  void run(const KernelCall& call) const override {
    if (!this->check(call)) return;
    const GatherShape& sizes = this->picking_;
    const std::int64_t lines = sizes.outer * sizes.inner;
    const std::int64_t down = parts_of_column();
    copy_table(call);
    for (const ScatterPass pass : passes_) {
      On::each(call, lines * down,
               ScatterLine{{sizes, call.input<std::int64_t>(1)},
                           pass,
                           divide_up(sizes.size, down),
                           down,
                           call.inputs[2],
                           {call.outputs[0], this->dtype_}});
    }
  }

 protected:
  /// The columns are split until there are enough threads.
  [[nodiscard]] std::int64_t parts_of_column() const {
    const GatherShape& sizes = this->picking_;
    return std::clamp<std::int64_t>(32768 / (sizes.outer * sizes.inner), 1, sizes.size);
  }

  void copy_table(const KernelCall& call) const {
    if (call.inputs[0] == call.outputs[0]) return;
    const GatherShape& sizes = this->picking_;
    On::each(call, sizes.outer * sizes.size * sizes.inner,
             CopyElement{size_of(this->dtype_), call.inputs[0], call.outputs[0]});
  }

  std::vector<ScatterPass> passes_;
};

/// Sums of 16-bit values need a widened copy of the table, which a write of a few rows must not pay for.
inline bool replaces_rows(const Op& op, const KernelRequest& request) {
  const auto& scatter = static_cast<const Scatter&>(op);
  return (scatter.picking.is_checked || !request.device.is_gpu()) && !scatter.adds;
}

template <typename On, typename Taking = TakeKernel<On>, typename Scattering = ScatterKernel<On>>
bool register_indexing_kernels() noexcept {
  return register_kernel<Take, Taking>(On::kKind, {.floats = Floats::all}) &&
         register_kernel<RowIndices, RowIndicesKernel<On>>(On::kKind) &&
         register_kernel<ScatterExtreme, Scattering>(On::kKind) &&
         register_kernel<Scatter, Scattering>(On::kKind) &&
         register_kernel<Scatter, Scattering>(On::kKind, {.floats = Floats::all, .accepts = replaces_rows});
}

}  // namespace sluice::detail
