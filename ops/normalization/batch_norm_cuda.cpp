#include "ops/normalization/batch_norm_cuda.h"

#include "ops/core/kernel.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail::cuda {
namespace {

/// How the kernels walk x, whose layout they keep unless it is one of the CPU's blocked ones.
struct ChannelPlan {
  Layout layout;
  ChannelOrder order;
  bool wide;
  Tiling tiling;
};

ChannelPlan plan_channels(const TensorType& x) {
  const ChannelGeometry sizes = channel_geometry(x);
  const Layout layout = x.layout == Layout::row_major ? Layout::row_major : Layout::channels_last;
  const ChannelOrder order{sizes.channels, layout == Layout::row_major ? sizes.pixels : 1};
  const bool wide = order.run == 1 && sizes.channels % kWide == 0;
  const int lanes = wide ? kWide : 1;
  return {layout, order, wide,
          plan_tiling({.outputs = sizes.channels / lanes,
                       .terms = sizes.batch * sizes.pixels,
                       .across_outputs = order.run == 1,
                       .lanes = lanes,
                       .max_parts = kMaxSpreadParts})};
}

template <template <int> typename Reducer>
std::size_t workspace_for(const ChannelPlan& plan) {
  return plan.wide ? fold_workspace<Reducer<kWide>>(plan.tiling) : fold_workspace<Reducer<1>>(plan.tiling);
}

class TrainKernel final : public Kernel {
 public:
  TrainKernel(const BatchNormTrain& op, const KernelRequest& request)
      : plan_(plan_channels(request.inputs[0])),
        momentum_(op.momentum),
        epsilon_(op.epsilon),
        relu_(op.relu) {
    needs_ = {.input_layouts = {plan_.layout},
              .output_layouts = {plan_.layout},
              .workspace = workspace_for<Normalize>(plan_)};
  }

  void run(const KernelCall& call) const override { plan_.wide ? run_as<kWide>(call) : run_as<1>(call); }

 private:
  template <int Lanes>
  void run_as(const KernelCall& call) const {
    fold(*call.stream, plan_.tiling, call.workspace,
         Normalize<Lanes>{.order = plan_.order,
                          .keep = static_cast<float>(momentum_),
                          .take = static_cast<float>(1 - momentum_),
                          .epsilon = static_cast<float>(epsilon_),
                          .relu = relu_,
                          .x = call.input(0),
                          .gamma = call.input(1),
                          .beta = call.input(2),
                          .running_mean = call.input(3),
                          .running_variance = call.input(4),
                          .y = call.output(0),
                          .moments = call.output(1),
                          .new_running_mean = call.output(2),
                          .new_running_variance = call.output(3)});
  }

  ChannelPlan plan_;
  double momentum_;
  double epsilon_;
  bool relu_;
};

class BackwardKernel final : public Kernel {
 public:
  BackwardKernel(const BatchNormBackward& op, const KernelRequest& request)
      : plan_(plan_channels(request.inputs[1])),
        relu_(op.relu),
        has_addend_(request.inputs.size() > kAddend) {
    needs_ = {.input_layouts = std::vector(request.inputs.size(), Layout::row_major),
              .output_layouts = {plan_.layout},
              .workspace = workspace_for<NormalizeBackward>(plan_)};
    needs_.input_layouts[0] = needs_.input_layouts[1] = plan_.layout;
    if (has_addend_) needs_.input_layouts[kAddend] = plan_.layout;
  }

  void run(const KernelCall& call) const override { plan_.wide ? run_as<kWide>(call) : run_as<1>(call); }

 private:
  static constexpr std::size_t kAddend = 5;

  template <int Lanes>
  void run_as(const KernelCall& call) const {
    fold(*call.stream, plan_.tiling, call.workspace,
         NormalizeBackward<Lanes>{.order = plan_.order,
                                  .count = static_cast<float>(plan_.tiling.terms),
                                  .relu = relu_,
                                  .dy = call.input(0),
                                  .x = call.input(1),
                                  .gamma = call.input(2),
                                  .beta = call.input(3),
                                  .moments = call.input(4),
                                  .addend = has_addend_ ? call.input(kAddend) : nullptr,
                                  .dx = call.output(0),
                                  .dgamma = call.output(1),
                                  .dbeta = call.output(2)});
  }

  ChannelPlan plan_;
  bool relu_;
  bool has_addend_;
};

class AffineKernel final : public Kernel {
 public:
  AffineKernel(const ChannelAffine& op, const KernelRequest& request)
      : plan_(plan_channels(request.inputs[0])), relu_(op.relu), size_(request.inputs[0].shape.size()) {
    needs_ = {.input_layouts = {plan_.layout}, .output_layouts = {plan_.layout}};
  }

  void run(const KernelCall& call) const override { plan_.wide ? run_as<kWide>(call) : run_as<1>(call); }

 private:
  template <int Lanes>
  void run_as(const KernelCall& call) const {
    for_each(*call.stream, size_ / Lanes,
             ScaleChannels<Lanes>{plan_.order, relu_, call.input(0), call.input(1), call.input(2),
                                  call.output(0)});
  }

  ChannelPlan plan_;
  bool relu_;
  std::int64_t size_;
};

const bool registered = register_kernel<BatchNormTrain, TrainKernel>(Device::Kind::gpu) &&
                        register_kernel<BatchNormBackward, BackwardKernel>(Device::Kind::gpu) &&
                        register_kernel<ChannelAffine, AffineKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
