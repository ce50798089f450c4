#include "ops/cuda/launch.cuh"
#include "ops/random/random_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<DrawRandom>>;

}  // namespace sluice::detail::cuda
