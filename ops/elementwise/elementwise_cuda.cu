#include "ops/elementwise/elementwise_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/elementwise/domain.h"
#include "ops/elementwise/exact.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<MapChain<1, kWide>>>;
template struct Launcher<ForEach<MapChain<1, kLanesOf<Float16>>>>;
template struct Launcher<ForEach<MapChain<kMostLinks, kWide>>>;
template struct Launcher<ForEach<MapChain<kMostLinks, kLanesOf<Float16>>>>;
template struct Launcher<ForEach<MapExactly<double>>>;
template struct Launcher<ForEach<MapExactly<std::int64_t>>>;
template struct Launcher<ForEach<CheckElement<float>>>;
template struct Launcher<ForEach<CheckElement<double>>>;

}  // namespace sluice::detail::cuda
