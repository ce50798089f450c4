#include "ops/cuda/launch.cuh"
#include "ops/normalization/batch_norm_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<Fold<Normalize<1>>>;
template struct Launcher<Fold<Normalize<kWide>>>;
template struct Launcher<Fold<NormalizeBackward<1>>>;
template struct Launcher<Fold<NormalizeBackward<kWide>>>;
template struct Launcher<ForEach<ScaleChannels<1>>>;
template struct Launcher<ForEach<ScaleChannels<kWide>>>;

}  // namespace sluice::detail::cuda
