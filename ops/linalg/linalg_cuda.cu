#include "ops/cuda/launch.cuh"
#include "ops/linalg/entries.h"
#include "ops/linalg/linalg_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<ClearStatus>>;
template struct Launcher<ForEach<ReportStatus>>;
template struct Launcher<ForEach<ListMatrices>>;
template struct Launcher<ForEach<MatrixEntries<LoadEntry<float>>>>;
template struct Launcher<ForEach<MatrixEntries<LoadEntry<double>>>>;
template struct Launcher<ForEach<MatrixEntries<StoreEntry<float>>>>;
template struct Launcher<ForEach<MatrixEntries<StoreEntry<double>>>>;
template struct Launcher<ForEach<FindZeroPivot<float>>>;
template struct Launcher<ForEach<FindZeroPivot<double>>>;
template struct Launcher<ForEach<MultiplyPivots<float>>>;
template struct Launcher<ForEach<MultiplyPivots<double>>>;

}  // namespace sluice::detail::cuda
