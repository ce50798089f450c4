#include "ops/creation/fill_cuda.h"

#include "ops/creation/fill.h"
#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {
namespace {

class FillKernel final : public Kernel {
 public:
  FillKernel(const Fill& op, const KernelRequest& request)
      : value_(op.value), dtype_(request.outputs[0].dtype), size_(request.outputs[0].shape.size()) {}

  void run(const KernelCall& call) const override {
    for_each(*call.stream, size_, FillWith{value_, {call.outputs[0], dtype_}});
  }

 private:
  double value_;
  DType dtype_;
  std::int64_t size_;
};

const bool registered = register_kernel<Fill, FillKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
