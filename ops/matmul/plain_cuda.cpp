#include "ops/cuda/on_gpu.h"
#include "ops/matmul/matmul_kernel_cuda.h"

namespace sluice::detail::cuda {

void ReferenceMatmul::run(const KernelCall& call, const void* addend) const {
  for_each(*call.stream, divide_up(plan_.result.shape.size(), stride_),
           Strided<Cells<MatmulCell>>{stride_, {plan_.result.shape[-1], plan_.cell(call, addend)}});
}

namespace {

const bool registered = register_plain_matmul<OnGpu>();

}  // namespace
}  // namespace sluice::detail::cuda
