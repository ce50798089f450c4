#include "ops/cuda/launch.cuh"
#include "ops/movement/movement_cuda.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<Gather<float>>>;
template struct Launcher<ForEach<Gather<std::int64_t>>>;
template struct Launcher<Transpose<float>>;
template struct Launcher<Transpose<std::int64_t>>;
template struct Launcher<ForEach<Convert<float, std::int64_t>>>;
template struct Launcher<ForEach<Convert<std::int64_t, float>>>;

}  // namespace sluice::detail::cuda
