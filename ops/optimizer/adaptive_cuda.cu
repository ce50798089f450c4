#include "ops/optimizer/adaptive_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<AdvanceClock>>;
template struct Launcher<Together<ForEach<AdvanceClock>>>;
template struct Launcher<ForEach<StepAdam>>;
template struct Launcher<Together<ForEach<StepAdam>>>;
template struct Launcher<ForEach<StepRmsProp>>;
template struct Launcher<Together<ForEach<StepRmsProp>>>;

}  // namespace sluice::detail::cuda
