#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"
#include "ops/custom/custom.h"

namespace sluice::detail::cuda {
namespace {

class CustomGpuKernel final : public CustomKernel {
 public:
  using CustomKernel::CustomKernel;

  void run(const KernelCall& call) const override {
    run_on_gpu(call, native(*call.stream));
    check(cudaGetLastError(), "launch the kernel");
  }
};

const bool custom_registered =
    register_kernel<Custom, CustomGpuKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
