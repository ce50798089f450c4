#include "ops/movement/movement_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<Gather>>;
template struct Launcher<Together<ForEach<Gather>>>;
template struct Launcher<Together<ForEach<MoveRegion>>>;
template struct Launcher<Transpose>;
template struct Launcher<ForEach<Convert>>;
template struct Launcher<Together<ForEach<Convert>>>;

}  // namespace sluice::detail::cuda
