#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/matmul/plain.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<Cells<MatmulCell>>>;
template struct Launcher<ForEach<Strided<Cells<MatmulCell>>>>;

}  // namespace sluice::detail::cuda
