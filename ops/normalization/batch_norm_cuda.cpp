#include "ops/normalization/batch_norm_cuda.h"

#include <algorithm>

#include "ops/cuda/fold_kernel.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail::cuda {
namespace {

/// Reads x in its own layout, unless that is one of the CPU's blocked layouts.
class ChannelKernel : public FoldKernel {
 protected:
  /// `like_x` lists the inputs that are images, which are requested in the same layout as x.
  ChannelKernel(const TensorType& x, bool relu, std::initializer_list<std::size_t> like_x,
                FoldMethod method = FoldMethod::shuffles)
      : relu_(relu), size_(x.shape.size()), dtype_(x.dtype) {
    const ChannelGeometry sizes = channel_geometry(x);
    const Layout layout = x.layout == Layout::row_major ? Layout::row_major : Layout::channels_last;
    order_ = {sizes.channels, layout == Layout::row_major ? sizes.pixels : 1};
    const int lanes =
        order_.run == 1 ? lanes_for(method, sizes.channels, kWidestBytes / static_cast<int>(size_of(dtype_)))
                        : 1;
    tiling_ = plan_tiling({.outputs = sizes.channels / lanes,
                           .terms = sizes.batch * sizes.pixels,
                           .across_outputs = order_.run == 1,
                           .lanes = lanes,
                           .max_parts = kMaxSpreadParts,
                           .method = method});
    needs_.input_layouts.resize(std::max(like_x) + 1);
    for (const std::size_t input : like_x) needs_.input_layouts[input] = layout;
    needs_.output_layouts = {layout};
  }

  /// Calls `visit.operator()<Lanes, T>()` with this kernel's vector width and element type.
  template <typename Visit>
  void specialize(Visit visit) const {
    with_float_type(dtype_, [&]<typename T>(T /*zero*/) {
      tiling_.lanes > 1 ? visit.template operator()<kLanesOf<T>, T>() : visit.template operator()<1, T>();
    });
  }

  template <template <int, typename> typename Reducer>
  void reserve_workspace() {
    specialize(
        [this]<int Lanes, typename T>() { needs_.workspace = fold_workspace<Reducer<Lanes, T>>(tiling_); });
  }

  template <typename T>
  static const T* input_if_any(const KernelCall& call, std::size_t index) {
    return index < call.inputs.size() ? call.input<T>(index) : nullptr;
  }

  bool relu_;
  std::int64_t size_;
  ChannelOrder order_{};

 private:
  DType dtype_;
};

class TrainKernel final : public ChannelKernel {
 public:
  TrainKernel(const BatchNormTrain& op, const KernelRequest& request, FoldMethod method)
      : ChannelKernel(request.inputs[0], op.epilogue.relu, {0, 5}, method),
        momentum_(op.momentum),
        epsilon_(op.epsilon) {
    reserve_workspace<NormalizeBatch>();
  }
  TrainKernel(const AddBatchNorm& op, const KernelRequest& request, FoldMethod method)
      : TrainKernel(op.norm, request, method) {
    sums_ = true;
    needs_.output_layouts.resize(4);
    needs_.output_layouts.push_back(output_layout(0));
  }

  void run(const KernelCall& call) const override {
    specialize([&]<int Lanes, typename T>() {
      fold(*call.stream, tiling_, call.workspace,
           NormalizeBatch<Lanes, T>{.order = order_,
                                    .keep = static_cast<float>(momentum_),
                                    .take = static_cast<float>(1 - momentum_),
                                    .epsilon = static_cast<float>(epsilon_),
                                    .relu = relu_,
                                    .x = call.input<T>(0),
                                    .gamma = call.input(1),
                                    .beta = call.input(2),
                                    .running_mean = call.input(3),
                                    .running_variance = call.input(4),
                                    .addend = sums_ ? nullptr : input_if_any<T>(call, 5),
                                    .y = call.output<T>(0),
                                    .moments = call.output(1),
                                    .new_running_mean = call.output(2),
                                    .new_running_variance = call.output(3),
                                    .shortcut = sums_ ? call.input<T>(5) : nullptr,
                                    .sum = sums_ ? call.output<T>(4) : nullptr});
    });
  }

 private:
  double momentum_;
  double epsilon_;
  bool sums_ = false;
};

class RematKernel final : public ChannelKernel {
 public:
  RematKernel(const BatchNormRemat& op, const KernelRequest& request)
      : ChannelKernel(request.inputs[0], op.epilogue.relu, {0, 4}) {}

  void run(const KernelCall& call) const override {
    specialize([&]<int Lanes, typename T>() {
      for_each(*call.stream, size_ / Lanes,
               NormalizeRemat<Lanes, T>{order_, relu_, call.input<T>(0), call.input(1), call.input(2),
                                        call.input(3), input_if_any<T>(call, 4), call.output<T>(0)});
    });
  }
};

class BackwardKernel final : public ChannelKernel {
 public:
  BackwardKernel(const BatchNormBackward& op, const KernelRequest& request, FoldMethod method)
      : ChannelKernel(request.inputs[1], op.mask == ReluMask::recomputed, {0, 1, 5}, method),
        masks_(op.mask == ReluMask::from_output) {
    reserve_workspace<NormalizeBatchBackward>();
    if (!masks_) return;
    needs_.input_layouts[3] = output_layout(0);
    needs_.output_layouts = {output_layout(0), Layout::row_major, Layout::row_major, output_layout(0)};
  }

  void run(const KernelCall& call) const override {
    specialize([&]<int Lanes, typename T>() {
      fold(*call.stream, tiling_, call.workspace,
           NormalizeBatchBackward<Lanes, T>{.order = order_,
                                            .share = 1 / static_cast<float>(tiling_.terms),
                                            .relu = relu_,
                                            .dy = call.input<T>(0),
                                            .x = call.input<T>(1),
                                            .gamma = call.input(2),
                                            .beta = call.input(3),
                                            .moments = call.input(4),
                                            .addend = input_if_any<T>(call, 5),
                                            .dx = call.output<T>(0),
                                            .dgamma = call.output(1),
                                            .dbeta = call.output(2),
                                            .y = masks_ ? call.input<T>(3) : nullptr,
                                            .masked = masks_ ? call.output<T>(3) : nullptr});
    });
  }

 private:
  bool masks_;
};

class AffineKernel final : public ChannelKernel {
 public:
  AffineKernel(const ChannelAffine& op, const KernelRequest& request)
      : ChannelKernel(request.inputs[0], op.epilogue.relu, {0}) {}

  void run(const KernelCall& call) const override {
    specialize([&]<int Lanes, typename T>() {
      for_each(*call.stream, size_ / Lanes,
               ScaleChannels<Lanes, T>{order_, relu_, call.input<T>(0), call.input(1), call.input(2),
                                       call.output<T>(0)});
    });
  }
};

constexpr FoldOptions kInOneLaunch{.best = FoldMethod::cooperative, .floats = Floats::all};

const bool batch_norm_registered =
    register_fold<BatchNormTrain, TrainKernel>(kInOneLaunch) &&
    register_fold<AddBatchNorm, TrainKernel>(kInOneLaunch) &&
    register_fold<BatchNormBackward, BackwardKernel>(kInOneLaunch) &&
    register_kernel<BatchNormRemat, RematKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
    register_kernel<ChannelAffine, AffineKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
