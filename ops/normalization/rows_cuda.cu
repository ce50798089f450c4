#include "ops/normalization/rows_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<Fold<Softmax<1>>>;
template struct Launcher<Fold<Softmax<kWide>>>;
template struct Launcher<Fold<Standardize<1>>>;
template struct Launcher<Fold<Standardize<kWide>>>;
template struct Launcher<Fold<RowGradient<1>>>;
template struct Launcher<Fold<RowGradient<kWide>>>;

}  // namespace sluice::detail::cuda
