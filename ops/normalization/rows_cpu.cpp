#include <cstring>

#include "ops/core/checks.h"
#include "ops/cpu/runs.h"
#include "ops/expression/tile_loops_cpu.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/movement/loops_cpu.h"
#include "ops/normalization/row_loops_cpu.h"
#include "ops/normalization/rows.h"

namespace sluice::detail {
namespace {

using std::int64_t;

std::byte* element_at(const void* array, DType dtype, int64_t index) {
  return static_cast<std::byte*>(const_cast<void*>(array)) + (index * static_cast<int64_t>(size_of(dtype)));
}

class RowKernel final : public Kernel {
 public:
  RowKernel(Rowwise op, const KernelRequest& request)
      : op_(std::move(op)),
        dtype_(request.inputs[0].dtype),
        loops_(row_loops(dtype_)),
        length_(request.inputs[0].shape[op_.axis]) {
    Shape shape = request.inputs[0].shape;
    const int axis = shape.rank() + op_.axis;
    stride_ = axes_of(shape, axis + 1, shape.rank()).size();
    // The channels of a pixel are a row in that layout.
    if (request.inputs[0].layout == Layout::channels_last && axis == 1) {
      stride_ = 1;
      needs_.input_layouts.assign(request.inputs.size(), Layout::channels_last);
      needs_.output_layouts = {Layout::channels_last};
    }
    rows_ = shape.size() / (length_ * stride_);
    needs_.cycles = static_cast<double>(shape.size());
  }

  void run(const KernelCall& call) const override {
    const int64_t across = divide_up(stride_, Columns::kWidest);
    parallel_for(rows_ * across, grain_for(length_ * std::min(stride_, Columns::kWidest)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task)
                     stride_ == 1 ? run_row(call, task)
                                  : run_columns(call, task / across, task % across * Columns::kWidest);
                 });
  }

 private:
  void run_row(const KernelCall& call, int64_t row) const {
    const auto input = [&](std::size_t index) {
      return element_at(call.inputs[index], dtype_, row * length_);
    };
    void* out = element_at(call.outputs[0], dtype_, row * length_);
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    switch (op_.function) {
      case RowFunction::softmax:
        loops_.softmax(input(0), length_, out);
        return;
      case RowFunction::log_softmax:
        return loops_.log_softmax(input(0), length_, out);
      case RowFunction::standardize:
        call.output(1)[row] = static_cast<float>(
            loops_.normalize(input(0), {1, length_, &kOne, &kZero}, op_.epsilon, out).scale);
        return;
      case RowFunction::softmax_backward:
        return loops_.softmax_backward(input(0), input(1), length_, out);
      case RowFunction::standardize_backward:
        return loops_.standardize_backward(input(0), input(1), call.input(2)[row], length_, out);
    }
  }

  void run_columns(const KernelCall& call, int64_t block, int64_t column) const {
    const auto at = [&](const void* array) {
      return element_at(array, dtype_, (block * length_ * stride_) + column);
    };
    const Columns columns{length_, stride_, std::min(Columns::kWidest, stride_ - column)};
    if (op_.function == RowFunction::softmax_backward)
      return loops_.softmax_backward_of_columns(at(call.inputs[0]), at(call.inputs[1]), columns,
                                                at(call.outputs[0]));
    loops_.softmax_of_columns(at(call.inputs[0]), columns, op_.function == RowFunction::log_softmax,
                              at(call.outputs[0]));
  }

  Rowwise op_;
  DType dtype_;
  const RowLoops& loops_;
  int64_t length_;
  /// This is the distance between a row's elements.
  int64_t stride_;
  int64_t rows_;
};

class NormKernel : public Kernel {
 protected:
  NormKernel(const TensorType& x, bool centres)
      : centres_(centres),
        dtype_(x.dtype),
        wide_(promote_types(dtype_, DType::float32)),
        loops_(row_loops(dtype_)),
        groups_(x.shape[1]),
        channels_(x.shape[2]),
        positions_(x.shape[3]),
        rows_(x.shape[0] * groups_) {
    needs_.cycles = static_cast<double>(x.shape.size()) / 2;
  }

  [[nodiscard]] void* row_of(const void* array, int64_t row) const {
    return element_at(array, dtype_, row * channels_ * positions_);
  }
  [[nodiscard]] void* channels_of(const void* array, int64_t row) const {
    return element_at(array, wide_, row % groups_ * channels_);
  }

  bool centres_;
  DType dtype_;
  DType wide_;
  const RowLoops& loops_;
  int64_t groups_;
  int64_t channels_;
  int64_t positions_;
  int64_t rows_;
};

class NormalizeKernel final : public NormKernel {
 public:
  NormalizeKernel(const Normalize& op, const KernelRequest& request)
      : NormKernel(request.inputs[0], op.centres), epsilon_(op.epsilon) {}

  void run(const KernelCall& call) const override {
    parallel_for(rows_, grain_for(channels_ * positions_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const NormGroup group{channels_, positions_, channels_of(call.inputs[1], row),
                              channels_of(call.inputs[2], row), centres_};
        const auto [mean, scale] =
            loops_.normalize(row_of(call.inputs[0], row), group, epsilon_, row_of(call.outputs[0], row));
        if (call.outputs.size() == 1) continue;
        Elements{call.outputs[1], wide_}.set(2 * row, mean);
        Elements{call.outputs[1], wide_}.set((2 * row) + 1, scale);
      }
    });
  }

 private:
  double epsilon_;
};

/// The rows are cut into parts by shape alone. Each part sums its own gradients of gamma and beta.
class NormalizeBackwardKernel final : public NormKernel {
 public:
  NormalizeBackwardKernel(const NormalizeBackward& op, const KernelRequest& request)
      : NormKernel(request.inputs[1], op.centres), width_(groups_ * channels_) {
    constexpr int64_t kMostParts = 64;
    constexpr int64_t kElementsPerSum = 32;
    const int64_t size = request.inputs[1].shape.size();
    parts_ = std::max<int64_t>(
        std::min({size / kElementsPerTask, size / (kElementsPerSum * width_), rows_, kMostParts}), 1);
    partials_ = Scratch(needs_.workspace, parts_ * 2 * width_ * size_of(wide_));
    totals_ = Scratch(needs_.workspace, 2 * width_ * sizeof(double));
  }

  void run(const KernelCall& call) const override {
    void* partials = partials_.in(call.workspace);
    const Elements moments{call.inputs[3], wide_};
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        void* dgamma = element_at(partials, wide_, part * 2 * width_);
        const void* dbeta = element_at(dgamma, wide_, width_);
        std::memset(dgamma, 0, 2 * width_ * size_of(wide_));
        for (int64_t row = rows_ * part / parts_; row < rows_ * (part + 1) / parts_; ++row) {
          loops_.normalize_backward(
              row_of(call.inputs[0], row), row_of(call.inputs[1], row),
              {channels_, positions_, channels_of(call.inputs[2], row), nullptr, centres_},
              {moments.get<double>(2 * row), moments.get<double>((2 * row) + 1)},
              row_of(call.outputs[0], row), channels_of(dgamma, row), channels_of(dbeta, row));
        }
      }
    });
    auto* totals = totals_.in<double>(call.workspace);
    std::fill_n(totals, 2 * width_, 0.0);
    add_(partials, 1, parts_, 2 * width_, totals);
    narrow_(totals, call.outputs[1], 0, width_);
    narrow_(totals + width_, call.outputs[2], 0, width_);
  }

 private:
  int64_t width_;
  int64_t parts_;
  Scratch partials_;
  Scratch totals_;
  FoldLoop add_ = fold_loop(Reduction::sum, wide_);
  CastLoop narrow_ = cast_loop(DType::float64, wide_);
};

constexpr KernelOptions kAnyFloats{.floats = Floats::all};
const bool rows_registered =
    register_kernel<Rowwise, RowKernel>(Device::Kind::cpu, kAnyFloats) &&
    register_kernel<Normalize, NormalizeKernel>(Device::Kind::cpu, kAnyFloats) &&
    register_kernel<NormalizeBackward, NormalizeBackwardKernel>(Device::Kind::cpu, kAnyFloats);

}  // namespace
}  // namespace sluice::detail
