#include "ops/cuda/launch.cuh"
#include "ops/pooling/pooling_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<AverageWindows>>;
template struct Launcher<ForEach<SpreadAverages>>;
template struct Launcher<ForEach<TakeMaxima>>;
template struct Launcher<ForEach<ReturnToMaxima>>;

}  // namespace sluice::detail::cuda
