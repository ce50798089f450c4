#include "ops/pooling/pooling_cuda.h"

#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"
#include "ops/pooling/pooling.h"

namespace sluice::detail::cuda {
namespace {

/// Returns the layout of the images, or else of the only input. The gradient of a global pool has one pixel,
/// which says nothing about the images' layout, so it gets the layout that convolutions use.
Layout pool_layout(const KernelRequest& request) {
  const TensorType& source = request.inputs.back();
  return channel_geometry(source).pixels == 1 ? Layout::channels_last : source.layout;
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Pool& op, const KernelRequest& request)
      : kind_(op.kind),
        backward_(op.backward),
        input_size_(request.inputs[0].shape.size()),
        output_size_(request.outputs[0].shape.size()) {
    const Layout layout = pool_layout(request);
    geometry_ = {op.windows, channel_geometry(request.outputs[0].with(layout)).block};
    needs_.input_layouts.assign(request.inputs.size(), layout);
    needs_.output_layouts = {layout};
    if (kind_ == PoolKind::max && backward_) {
      needs_.workspace = static_cast<std::size_t>(input_size_) * sizeof(std::int64_t);
    }
  }

  void run(const KernelCall& call) const override {
    Stream& stream = *call.stream;
    const float* input = call.input(0);
    float* output = call.output(0);
    if (kind_ == PoolKind::average && !backward_) {
      for_each(stream, output_size_, AverageWindows{geometry_, input, output});
    } else if (kind_ == PoolKind::average) {
      for_each(stream, output_size_, AvgPoolBackward{geometry_, input, output});
    } else if (!backward_) {
      for_each(stream, output_size_, TakeMaxima{geometry_, call.input(1), input, output, nullptr});
    } else {
      auto* places = static_cast<std::int64_t*>(call.workspace);
      for_each(stream, input_size_, TakeMaxima{geometry_, call.input(1), nullptr, nullptr, places});
      for_each(stream, output_size_, MaxPoolBackward{geometry_, places, input, output});
    }
  }

 private:
  PoolKind kind_;
  bool backward_;
  std::int64_t input_size_;
  std::int64_t output_size_;
  PoolGeometry geometry_{};
};

const bool pooling_registered = register_kernel<Pool, PoolKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
