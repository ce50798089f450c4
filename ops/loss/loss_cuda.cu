#include "ops/loss/loss_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/loss/ctc_kernel.h"

namespace sluice::detail::cuda {

template struct Launcher<Fold<SoftmaxLoss<1>>>;
template struct Launcher<Fold<SoftmaxLoss<kWide>>>;
template struct Launcher<Fold<RankLabel<1>>>;
template struct Launcher<Fold<RankLabel<kWide>>>;
template struct Launcher<InSteps<FillCtcLattice<float>>>;
template struct Launcher<InSteps<FillCtcLattice<double>>>;
template struct Launcher<ForEach<WriteCtcLoss<float>>>;
template struct Launcher<ForEach<WriteCtcLoss<double>>>;
template struct Launcher<ForEach<ClearCtcSlope<float>>>;
template struct Launcher<ForEach<ClearCtcSlope<double>>>;
template struct Launcher<ForEach<WriteCtcSlopes<float>>>;
template struct Launcher<ForEach<WriteCtcSlopes<double>>>;

}  // namespace sluice::detail::cuda
