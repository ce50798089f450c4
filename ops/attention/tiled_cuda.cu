#include "ops/attention/tiled_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<InspectTokens>>;
template struct Launcher<Attend>;
template struct Launcher<AttendBackward>;

}  // namespace sluice::detail::cuda
