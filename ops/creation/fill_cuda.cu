#include "ops/creation/fill_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<FillWith>>;

}  // namespace sluice::detail::cuda
