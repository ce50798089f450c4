#include "ops/random/random_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<DrawRandom<float>>>;
template struct Launcher<ForEach<DrawRandom<double>>>;

}  // namespace sluice::detail::cuda
