#include "ops/reduction/reduction_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<Fold<SumSquares>>;
template struct Launcher<Fold<ColumnSums>>;
template struct Launcher<Together<Fold<RowSums<1>>>>;
template struct Launcher<Together<Fold<RowSums<kWide>>>>;
template struct Launcher<Fold<Total<float, false>>>;
template struct Launcher<Fold<Total<float, true>>>;
template struct Launcher<Fold<FirstMaximum<float>>>;
template struct Launcher<Fold<Total<double, false>>>;
template struct Launcher<Fold<Total<double, true>>>;
template struct Launcher<Fold<FirstMaximum<double>>>;
template struct Launcher<Fold<Total<std::int64_t, false>>>;
template struct Launcher<Fold<Total<std::int64_t, true>>>;
template struct Launcher<Fold<FirstMaximum<std::int64_t>>>;

}  // namespace sluice::detail::cuda
