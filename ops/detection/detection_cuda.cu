#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/detection/nms_kernel.h"
#include "ops/detection/roi_kernels.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<SuppressBoxes<float>>>;
template struct Launcher<ForEach<SuppressBoxes<double>>>;
template struct Launcher<ForEach<PoolBin<float>>>;
template struct Launcher<ForEach<PoolBin<double>>>;
template struct Launcher<ForEach<UnpoolRow<float>>>;
template struct Launcher<ForEach<UnpoolRow<double>>>;

}  // namespace sluice::detail::cuda
