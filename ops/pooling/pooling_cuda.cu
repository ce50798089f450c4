#include "ops/pooling/pooling_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<AverageWindows>>;
template struct Launcher<ForEach<AvgPoolBackward>>;
template struct Launcher<ForEach<TakeMaxima>>;
template struct Launcher<ForEach<MaxPoolBackward>>;

}  // namespace sluice::detail::cuda
