#include "ops/loss/loss_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<Fold<SoftmaxLoss<1>>>;
template struct Launcher<Fold<SoftmaxLoss<kWide>>>;
template struct Launcher<Fold<RankLabel<1>>>;
template struct Launcher<Fold<RankLabel<kWide>>>;

}  // namespace sluice::detail::cuda
