#include "ops/convolution/convolution_cuda.h"

#include "ops/convolution/timed_plan_cuda.h"
#include "ops/cuda/stream.h"

namespace sluice::detail::cuda {
namespace {

class Cudnn {
 public:
  Cudnn(const Convolution& op, const KernelRequest& request) : plan_(plan_on_device(op, request)) {}

  [[nodiscard]] std::size_t workspace() const { return plan_.workspace(); }
  void run(Stream& stream, const std::array<const void*, 3>& addresses, void* workspace) const {
    plan_.run(cudnn_handle(stream), kConvolutionIds, addresses, workspace);
  }

 private:
  Plan plan_;
};

const bool registered =
    register_kernel<Convolution, ConvolutionKernel<Cudnn>>(Device::Kind::gpu, Floats::all);

}  // namespace
}  // namespace sluice::detail::cuda
