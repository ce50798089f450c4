#include "ops/cpu/on_cpu.h"
#include "ops/detection/nms_kernel.h"
#include "ops/detection/roi_kernels.h"

namespace sluice::detail {
namespace {

const bool detection_registered = register_kernel<Nms, NmsKernel<OnCpu>>(OnCpu::kKind) &&
                                  register_kernel<RoiPool, RoiKernel<OnCpu>>(OnCpu::kKind) &&
                                  register_kernel<RoiPoolBackward, RoiKernel<OnCpu>>(OnCpu::kKind);

}  // namespace
}  // namespace sluice::detail
