#include "ops/attention/attention_cuda.h"

#include "ops/attention/plan_cuda.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/stream.h"

namespace sluice::detail::cuda {
namespace {

AttentionPlan plan_on_device(const AttentionCall& call, Device device) {
  auto& planner = per_device<Planner>(device.index);
  const DeviceScope scope(device.index);
  const std::scoped_lock lock(planner.mutex);
  const auto read = [&](cudaDeviceAttr attribute) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, attribute, device.index), "identify a GPU");
    return value;
  };
  return {call, planner.handle.get(),
          (10 * read(cudaDevAttrComputeCapabilityMajor)) + read(cudaDevAttrComputeCapabilityMinor)};
}

class CudnnAttention final : public Kernel {
 public:
  CudnnAttention(const AttentionCall& call, Device device) : plan_(plan_on_device(call, device)) {
    needs_ = {.workspace = plan_.workspace(), .strided_inputs = call.strided_inputs};
  }

  void run(const KernelCall& call) const override { plan_.run(cudnn_handle(*call.stream), call); }

 private:
  AttentionPlan plan_;
};

const bool attention_registered = register_attention_library(
    [](const AttentionCall& call, Device device) { return std::make_unique<CudnnAttention>(call, device); });

}  // namespace
}  // namespace sluice::detail::cuda
