#include "ops/cuda/on_gpu.h"
#include "ops/detection/nms_kernel.h"
#include "ops/detection/roi_kernels.h"

namespace sluice::detail::cuda {
namespace {

const bool detection_registered = register_kernel<Nms, NmsKernel<OnGpu>>(OnGpu::kKind) &&
                                  register_kernel<RoiPool, RoiKernel<OnGpu>>(OnGpu::kKind) &&
                                  register_kernel<RoiPoolBackward, RoiKernel<OnGpu>>(OnGpu::kKind);

}  // namespace
}  // namespace sluice::detail::cuda
