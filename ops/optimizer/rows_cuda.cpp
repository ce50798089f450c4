#include "ops/optimizer/rows_cuda.h"

#include "ops/cuda/on_gpu.h"
#include "ops/optimizer/row_kernels.h"

namespace sluice::detail::cuda {
namespace {

struct RowsOnGpu : OnGpu {
  template <typename Body>
  static void each_row(const KernelCall& call, std::int64_t entries, std::int64_t width, const Body& body) {
    each(call, entries * width, ByColumn<Body>{width, body});
  }
};

const bool row_updates_registered = register_row_kernels<RowsOnGpu>();

}  // namespace
}  // namespace sluice::detail::cuda
