#include "ops/core/primitives.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {
namespace {

/// Lets `reader` read the memory of `owner`, where the hardware can. Otherwise CUDA passes copies
/// between the two through the host.
void allow_peer_access(int reader, int owner) {
  if (!has_peer_access(gpu(reader), gpu(owner))) return;
  const DeviceScope scope(reader);
  const cudaError_t status = cudaDeviceEnablePeerAccess(owner, 0);
  if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorTooManyPeers) {
    forget_failure();
  } else {
    check(status, "connect two GPUs");
  }
}

/// The host memory should be pinned. With pageable memory the copy is still correct, but CUDA blocks the
/// submitting thread.
class TransferKernel final : public Kernel {
 public:
  TransferKernel(const Transfer& op, const KernelRequest& request) : bytes_(request.outputs[0].bytes()) {
    const Device source = request.inputs[0].device;
    needs_.stream = op.device.is_gpu() ? StreamRole::copy_in : StreamRole::copy_out;
    if (source.is_gpu() && op.device.is_gpu() && source != op.device) {
      allow_peer_access(op.device.index, source.index);
    }
  }

  void run(const KernelCall& call) const override {
    check(cudaMemcpyAsync(call.outputs[0], call.inputs[0], bytes_, cudaMemcpyDefault, native(*call.stream)),
          "copy between devices");
  }

 private:
  std::size_t bytes_;
};

const bool transfer_registered =
    register_kernel<Transfer, TransferKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
