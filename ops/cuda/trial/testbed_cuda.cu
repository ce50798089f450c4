#include "ops/cuda/trial/testbed_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<FillWithNoise>>;
template struct Launcher<ForEach<CompareElements>>;

}  // namespace sluice::detail::cuda
