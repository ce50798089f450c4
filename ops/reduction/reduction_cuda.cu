#include "ops/cuda/launch.cuh"
#include "ops/reduction/reduction_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<Fold<Sum>>;
template struct Launcher<Fold<SumSquares>>;
template struct Launcher<Fold<FirstMaximum>>;

}  // namespace sluice::detail::cuda
