#include "ops/ordering/ordering_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/ordering/kernels.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<ScanLine>>;
template struct Launcher<ForEach<Cells<MergeRuns>>>;
template struct Launcher<ForEach<MakeSortKeys>>;
template struct Launcher<ForEach<KeyByRow>>;
template struct Launcher<ForEach<Cells<TakeSortedIndices>>>;

}  // namespace sluice::detail::cuda
