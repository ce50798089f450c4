// Weights are stored row-major, but cuDNN's tensor-core engines want them channels-last.
//
// The passes that read a weight ask their caller for that layout. It is never more launches than
// converting here, and a compiled step can convert once for both passes. The weight's gradient must
// come out row-major, so cuDNN writes it to the workspace and a second launch transposes it.
#include <array>
#include <mutex>
#include <optional>

#include "ops/convolution/plan_cuda.h"
#include "ops/core/kernel.h"
#include "ops/cuda/per_device.h"
#include "ops/cuda/stream.h"
#include "ops/movement/movement_cuda.h"

namespace sluice::detail::cuda {
namespace {

/// Kernels are made on any thread, so they cannot plan with a stream's handle.
struct Planner {
  std::mutex mutex;
  CudnnHandle handle = make_cudnn_handle();
};

Plan plan_on(int device, const Convolution& op, bool accumulate) {
  auto& planner = per_device<Planner>(device);
  const DeviceScope scope(device);
  const std::scoped_lock lock(planner.mutex);
  return plan_convolution(op, accumulate, {.handle = planner.handle.get()});
}

/// The channels-last gradient of each filter, where it differs from the row-major one.
std::optional<Matrices> filters_to_transpose(const Convolution& op) {
  const Shape& weight = op.shapes.weight;
  const Matrices filters{.count = weight[0], .rows = weight[2] * weight[3], .columns = weight[1]};
  if (op.pass != ConvPass::backward_weight || filters.rows == 1 || filters.columns == 1) return std::nullopt;
  return filters;
}

class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const Convolution& op, const KernelRequest& request)
      : has_addend_(request.inputs.size() > 2),
        result_bytes_(request.outputs[0].bytes()),
        filters_(filters_to_transpose(op)),
        plan_(plan_on(request.device.index, op, has_addend_)) {
    needs_.input_layouts.assign(request.inputs.size(), Layout::channels_last);
    if (op.pass != ConvPass::backward_weight) needs_.output_layouts = {Layout::channels_last};
    needs_.workspace = filters_ ? staging_offset() + result_bytes_ : plan_.workspace();
  }

  void run(const KernelCall& call) const override {
    void* result = filters_ ? static_cast<std::byte*>(call.workspace) + staging_offset() : call.outputs[0];
    if (has_addend_ && call.inputs[2] != result) {
      check(cudaMemcpyAsync(result, call.inputs[2], result_bytes_, cudaMemcpyDeviceToDevice,
                            native(*call.stream)),
            "copy a convolution's addend");
    }
    const std::array<const void*, 3> addresses{call.inputs[0], call.inputs[1], result};
    plan_.run(cudnn_handle(*call.stream), kConvolutionIds, addresses, call.workspace);
    if (filters_) transpose(*call.stream, *filters_, static_cast<const float*>(result), call.output(0));
  }

 private:
  /// The gradient follows cuDNN's own workspace, aligned as every operand is.
  [[nodiscard]] std::size_t staging_offset() const {
    constexpr std::size_t kAlignment = 256;
    return (plan_.workspace() + kAlignment - 1) / kAlignment * kAlignment;
  }

  bool has_addend_;
  std::size_t result_bytes_;
  std::optional<Matrices> filters_;
  Plan plan_;
};

const bool registered = register_kernel<Convolution, ConvolutionKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
