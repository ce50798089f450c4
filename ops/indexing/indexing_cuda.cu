#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/indexing/kernels.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<CheckRange>>;
template struct Launcher<ForEach<CopyElement>>;
template struct Launcher<ForEach<FindRow>>;
template struct Launcher<ForEach<Cells<TakeCell>>>;
template struct Launcher<ForEach<ScatterLine>>;

}  // namespace sluice::detail::cuda
