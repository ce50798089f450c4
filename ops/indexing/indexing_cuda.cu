#include "ops/indexing/indexing_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<CheckRange>>;
template struct Launcher<ForEach<CopyElement>>;
template struct Launcher<ForEach<FindRow>>;
template struct Launcher<ForEach<Cells<TakeCell>>>;
template struct Launcher<ForEach<ScatterLine>>;
template struct Launcher<ForEach<KeyByDestination>>;
template struct Launcher<ForEach<Cells<ScatterRun>>>;

}  // namespace sluice::detail::cuda
