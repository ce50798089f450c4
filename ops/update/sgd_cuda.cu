#include "ops/cuda/launch.cuh"
#include "ops/update/sgd_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<StepWeights>>;
template struct Launcher<ForEachOf<StepWeights>>;

}  // namespace sluice::detail::cuda
