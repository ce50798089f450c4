#include "ops/creation/fill_cuda.h"
#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<FillWith<float>>>;
template struct Launcher<ForEach<FillWith<std::int64_t>>>;

}  // namespace sluice::detail::cuda
