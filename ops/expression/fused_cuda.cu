#include "ops/expression/fused_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<FusedMap<Interpreter>>>;
template struct Launcher<Fold<FusedSums<Interpreter>>>;

}  // namespace sluice::detail::cuda
