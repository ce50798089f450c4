#include "ops/reduction/reduction_cuda.h"

#include <algorithm>

#include "ops/core/kernel.h"
#include "ops/core/walks.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail::cuda {
namespace {

/// How a reduction reads its input.
class Reading {
 public:
  Reading(const TensorType& x, Slots axes) {
    // Moving the channels last changes neither the order of the outputs nor a term's place along
    // one axis, unless the channels are kept together with an axis of the image.
    const bool same_order = contains(axes, 1) || (contains(axes, 2) && contains(axes, 3));
    if (x.layout == Layout::channels_last && same_order) {
      const auto moved = [&](std::size_t from, int to) { return contains(axes, from) ? slots(to) : 0; };
      layout_ = Layout::channels_last;
      walk_ = reduction_walk({x.shape[0], x.shape[2], x.shape[3], x.shape[1]},
                             moved(0, 0) | moved(2, 1) | moved(3, 2) | moved(1, 3));
    } else {
      walk_ = reduction_walk(x.shape, axes);
    }
    const int last = walk_.kept.axes - 1;
    tiling_ =
        plan_tiling({.outputs = walk_.kept.steps(),
                     .terms = walk_.reduced.steps(),
                     .across_outputs = walk_.kept.size[last] > 1 && walk_.kept.stride[last].first == 1});
  }

  template <typename Reducer>
  [[nodiscard]] KernelNeeds needs() const {
    return {.input_layouts = {layout_}, .workspace = fold_workspace<Reducer>(tiling_)};
  }
  [[nodiscard]] const Tiling& tiling() const { return tiling_; }
  [[nodiscard]] ReducedArray array(const KernelCall& call) const {
    return {walk_.kept, walk_.reduced, call.input(0)};
  }

 private:
  Layout layout_ = Layout::row_major;
  ReductionWalk walk_;
  Tiling tiling_{};
};

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Reduce& op, const KernelRequest& request)
      : reduction_(op.reduction), reading_(request.inputs[0], op.axes) {
    needs_ = reduction_ == Reduction::max ? reading_.needs<FirstMaximum>() : reading_.needs<Sum>();
  }

  void run(const KernelCall& call) const override {
    const Tiling& tiling = reading_.tiling();
    if (reduction_ == Reduction::max) {
      fold(*call.stream, tiling, call.workspace, FirstMaximum{reading_.array(call), call.output(0), nullptr});
    } else {
      const float divisor = reduction_ == Reduction::mean ? static_cast<float>(tiling.terms) : 1.0F;
      fold(*call.stream, tiling, call.workspace, Sum{reading_.array(call), divisor, call.output(0)});
    }
  }

 private:
  Reduction reduction_;
  Reading reading_;
};

class ArgmaxKernel final : public Kernel {
 public:
  ArgmaxKernel(const Argmax& op, const KernelRequest& request) : reading_(request.inputs[0], slots(op.axis)) {
    needs_ = reading_.needs<FirstMaximum>();
  }

  void run(const KernelCall& call) const override {
    fold(*call.stream, reading_.tiling(), call.workspace,
         FirstMaximum{reading_.array(call), nullptr, call.output<std::int64_t>(0)});
  }

 private:
  Reading reading_;
};

class SquaresKernel final : public Kernel {
 public:
  SquaresKernel(const SumsOfSquares& /*op*/, const KernelRequest& request) {
    static_assert(SumSquares::kMostArrays == SumsOfSquares::kMostOperands);
    for (const TensorType& type : request.inputs) {
      sizes_.push_back(type.shape.size());
      needs_.input_layouts.push_back(type.layout);
    }
    tiling_ = plan_tiling(
        {.outputs = std::ssize(sizes_), .terms = std::ranges::max(sizes_), .across_outputs = false});
    needs_.workspace = fold_workspace<SumSquares>(tiling_);
  }

  void run(const KernelCall& call) const override {
    SumSquares reducer{.arrays = {}, .result = call.output(0)};
    for (std::size_t i = 0; i < sizes_.size(); ++i)
      reducer.arrays[static_cast<int>(i)] = {call.input(i), sizes_[i]};
    fold(*call.stream, tiling_, call.workspace, reducer);
  }

 private:
  std::vector<std::int64_t> sizes_;
  Tiling tiling_{};
};

const bool registered = register_kernel<SumsOfSquares, SquaresKernel>(Device::Kind::gpu) &&
                        register_kernel<Reduce, ReduceKernel>(Device::Kind::gpu) &&
                        register_kernel<Argmax, ArgmaxKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
