#include "ops/cuda/launch.cuh"
#include "ops/loss/loss_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<Fold<SoftmaxLoss>>;
template struct Launcher<Fold<RankLabel>>;

}  // namespace sluice::detail::cuda
