#include "ops/cuda/launch.cuh"
#include "ops/elementwise/elementwise_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<MapChain<1>>>;
template struct Launcher<ForEach<MapChain<kMostLinks>>>;

}  // namespace sluice::detail::cuda
