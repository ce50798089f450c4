#include "ops/reduction/reduction_cuda.h"

#include <algorithm>

#include "ops/cuda/fold_kernel.h"
#include "ops/cuda/grouped.h"
#include "ops/kernel/walks.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail::cuda {
namespace {

/// Returns the size of the walk's innermost axis if that axis is contiguous, and otherwise 0.
std::int64_t dense_run(const StridedWalk& walk) {
  const int last = walk.axes - 1;
  return walk.size[last] > 1 && walk.stride[last].first == 1 ? walk.size[last] : 0;
}

/// This is the base class of the kernels that reduce their single input over some axes.
class AxesKernel : public FoldKernel {
 protected:
  AxesKernel(const KernelRequest& request, Slots axes, FoldMethod method, bool is_sum)
      : dtype_(request.inputs[0].dtype) {
    const TensorType& x = request.inputs[0];
    needs_.strided_inputs = slots(0);
    // A channels-last layout changes neither the order of the outputs nor a term's index along one axis,
    // unless the channel axis is kept together with a spatial axis.
    const bool same_order = contains(axes, 1) || (contains(axes, 2) && contains(axes, 3));
    if (x.layout == Layout::channels_last && same_order) {
      const auto moved = [&](std::size_t from, int to) { return contains(axes, from) ? slots(to) : 0; };
      needs_.input_layouts = {Layout::channels_last};
      walk_ = reduction_walk({x.shape[0], x.shape[2], x.shape[3], x.shape[1]},
                             moved(0, 0) | moved(2, 1) | moved(3, 2) | moved(1, 3));
    } else {
      walk_ = reduction_walk(x.shape, axes, request.view(0));
    }
    values_each_ = walk_.reduced.steps();

    // The array is dense, so if packs fill its innermost run, every pack is aligned.
    const bool across_outputs = dense_run(walk_.kept) > 0;
    StridedWalk& inner = across_outputs ? walk_.kept : walk_.reduced;
    const bool has_packs = request.view(0) == nullptr && dtype_ == DType::float32 && values_each_ > 0 &&
                           (is_sum || !across_outputs);
    const int lanes = has_packs ? lanes_for(method, dense_run(inner), kWide) : 1;
    inner.size[inner.axes - 1] /= lanes;
    inner.stride[inner.axes - 1].first *= lanes;
    tiling_ = plan_tiling({.outputs = walk_.kept.steps(),
                           .terms = walk_.reduced.steps(),
                           .across_outputs = across_outputs,
                           .lanes = lanes,
                           .method = method});
    needs_.workspace = fold_workspace<FirstMaximum<double>>(tiling_);  // No reducer has a larger value.
  }

  /// Runs the reducer that `make` builds from the input's `ReducedArray`.
  template <typename Make>
  void fold_array(const KernelCall& call, const Make& make) const {
    const auto run_in = [&]<typename T>(T /*zero*/) {
      fold(*call.stream, tiling_, call.workspace,
           make(ReducedArray<T>{walk_.kept, walk_.reduced, {call.inputs[0], dtype_}, tiling_.lanes > 1}));
    };
    if (dtype_ == DType::float32) return run_in(0.0F);
    dtype_ == DType::float64 ? run_in(0.0) : run_in(std::int64_t{});
  }

  ReductionWalk walk_;
  std::int64_t values_each_ = 0;

 private:
  DType dtype_;
};

class ReduceKernel final : public AxesKernel {
 public:
  ReduceKernel(const Reduce& op, const KernelRequest& request, FoldMethod method)
      : AxesKernel(request, op.axes, method,
                   op.reduction == Reduction::sum || op.reduction == Reduction::mean),
        reduction_(op.reduction) {}

  void run(const KernelCall& call) const override {
    if (reduction_ != Reduction::max)
      return reduction_ == Reduction::prod ? total<true>(call) : total<false>(call);
    fold_array(call, [&]<typename T>(const ReducedArray<T>& array) {
      return FirstMaximum<T>{array, {call.outputs[0], array.x.dtype}, nullptr};
    });
  }

 private:
  template <bool Multiplies>
  void total(const KernelCall& call) const {
    const std::int64_t divisor = reduction_ == Reduction::mean ? values_each_ : 1;
    if (tiling_.across_outputs && tiling_.lanes > 1) {
      return fold(
          *call.stream, tiling_, call.workspace,
          ColumnSums{walk_.kept, walk_.reduced, call.input(0), static_cast<float>(divisor), call.output(0)});
    }
    fold_array(call, [&]<typename T>(const ReducedArray<T>& array) {
      using Reducer = Total<T, Multiplies>;
      return Reducer{array, static_cast<typename Reducer::Value>(divisor), call.output<T>(0)};
    });
  }

  Reduction reduction_;
};

class ArgmaxKernel final : public AxesKernel {
 public:
  ArgmaxKernel(const Argmax& op, const KernelRequest& request, FoldMethod method)
      : AxesKernel(request, slots(op.axis), method, false) {}

  void run(const KernelCall& call) const override {
    fold_array(call, [&]<typename T>(const ReducedArray<T>& array) {
      return FirstMaximum<T>{array, {}, call.output<std::int64_t>(0)};
    });
  }
};

class RowSumsKernel final : public FoldKernel {
 public:
  RowSumsKernel(const SumOfRows& /*op*/, const KernelRequest& request, FoldMethod method)
      : columns_(request.outputs[0].shape.size()),
        of_dy_(request.inputs[0].dtype),
        of_x_(request.inputs.size() > 1 ? request.inputs[1].dtype : of_dy_) {
    const int lanes = lanes_for(method, columns_, kWide);
    tiling_ = plan_tiling({.outputs = columns_ / lanes,
                           .terms = request.inputs[0].shape[0],
                           .across_outputs = true,
                           .lanes = lanes,
                           .method = method});
    needs_ = {.workspace = fold_workspace<RowSums<kWide>>(tiling_), .groups = true};
  }

  void run(const KernelCall& call) const override { run_together(std::array{KernelRun{this, call}}); }

  void run_together(std::span<const KernelRun> runs) const override {
    run_with<1>(runs);
    run_with<kWide>(runs);
  }

 private:
  /// The sums that are split take a second launch.
  template <int Lanes>
  static void run_with(std::span<const KernelRun> runs) {
    using Program = Fold<RowSums<Lanes>>;
    for (const bool combines : {false, true}) {
      SharedLaunch<Program> launch;
      for (const auto& [kernel, call] : runs) {
        const auto& own = static_cast<const RowSumsKernel&>(*kernel);
        if (own.tiling_.lanes != Lanes) continue;
        const bool is_plain = call.inputs.size() == 1;
        const RowSums<Lanes> reducer{own.columns_,
                                     {call.inputs[0], own.of_dy_},
                                     {is_plain ? nullptr : call.inputs[1], own.of_x_},
                                     is_plain ? nullptr : call.input(2),
                                     call.output(0)};
        fold(*call.stream, own.tiling_, call.workspace, reducer,
             [&](Stream& stream, std::int64_t blocks, const Program& program) {
               if ((program.first_stage == FoldStage::combine) == combines)
                 launch.add(stream, blocks, program);
             });
      }
      launch.flush(*runs[0].call.stream);
    }
  }

  std::int64_t columns_;
  DType of_dy_;
  DType of_x_;
};

class SquaresKernel final : public FoldKernel {
 public:
  SquaresKernel(const SumsOfSquares& /*op*/, const KernelRequest& request, FoldMethod method) {
    static_assert(SumSquares::kMostArrays == SumsOfSquares::kMostOperands);
    for (const TensorType& type : request.inputs) {
      sizes_.push_back(type.shape.size());
      dtypes_.push_back(type.dtype);
      needs_.input_layouts.push_back(type.layout);
    }
    tiling_ = plan_tiling({.outputs = std::ssize(sizes_),
                           .terms = Packs{std::ranges::max(sizes_)}.count(),
                           .across_outputs = false,
                           .lanes = kWide,
                           .method = method});
    needs_.workspace = fold_workspace<SumSquares>(tiling_);
  }

  void run(const KernelCall& call) const override {
    SumSquares reducer{.arrays = {}, .result = call.output(0)};
    for (std::size_t i = 0; i < sizes_.size(); ++i)
      reducer.arrays[static_cast<int>(i)] = {{call.inputs[i], dtypes_[i]}, {sizes_[i]}};
    fold(*call.stream, tiling_, call.workspace, reducer);
  }

 private:
  std::vector<std::int64_t> sizes_;
  std::vector<DType> dtypes_;
};

const bool reduction_registered = register_fold<SumOfRows, RowSumsKernel>({.floats = Floats::all}) &&
                                  register_fold<SumsOfSquares, SquaresKernel>({.floats = Floats::all}) &&
                                  register_fold<Reduce, ReduceKernel>() &&
                                  register_fold<Argmax, ArgmaxKernel>();

}  // namespace
}  // namespace sluice::detail::cuda
