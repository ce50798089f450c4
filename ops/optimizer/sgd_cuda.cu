#include "ops/optimizer/sgd_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/optimizer/gate.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<DecideStep<float>>>;
template struct Launcher<ForEach<DecideStep<double>>>;
template struct Launcher<ForEach<StepWeights>>;
template struct Launcher<Together<ForEach<StepWeights>>>;

}  // namespace sluice::detail::cuda
