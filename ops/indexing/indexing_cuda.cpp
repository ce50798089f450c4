#include "ops/cuda/on_gpu.h"
#include "ops/indexing/kernels.h"

namespace sluice::detail::cuda {
namespace {

const bool indexing_registered = register_indexing_kernels<OnGpu>();

}  // namespace
}  // namespace sluice::detail::cuda
