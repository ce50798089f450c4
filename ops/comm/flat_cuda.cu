#include "ops/comm/flat_cuda.h"

#include "ops/comm/order_keys.h"
#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<CopyFloats>>;
template struct Launcher<ForEach<ClearGaps>>;
template struct Launcher<ForEach<EncodeWord>>;
template struct Launcher<ForEach<EncodeBlock>>;
template struct Launcher<ForEach<DecodeValue>>;
template struct Launcher<ForEach<OrderKeys>>;

}  // namespace sluice::detail::cuda
