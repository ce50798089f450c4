#include "ops/elementwise/elementwise_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/elementwise/domain.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<MapCommon<kWide>>>;
template struct Launcher<ForEach<MapCommon<kLanesOf<Float16>>>>;
template struct Launcher<ForEach<CheckElement<float>>>;
template struct Launcher<ForEach<CheckElement<double>>>;

}  // namespace sluice::detail::cuda
