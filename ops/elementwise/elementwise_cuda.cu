#include "ops/cuda/launch.cuh"
#include "ops/elementwise/elementwise_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<MapUnary>>;
template struct Launcher<ForEach<MapBinary>>;
template struct Launcher<ForEach<MapBroadcast>>;
template struct Launcher<ForEach<MapWithNumber>>;

}  // namespace sluice::detail::cuda
