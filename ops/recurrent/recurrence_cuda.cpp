#include "ops/cuda/on_gpu.h"
#include "ops/recurrent/kernels.h"

namespace sluice::detail::cuda {
namespace {

const bool recurrence_registered = register_recurrence_kernels<OnGpu>();

}  // namespace
}  // namespace sluice::detail::cuda
