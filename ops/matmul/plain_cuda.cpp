#include "ops/cuda/on_gpu.h"
#include "ops/matmul/matmul_kernel_cuda.h"

namespace sluice::detail::cuda {

void ReferenceMatmul::run(const KernelCall& call, const void* addend) const {
  for_each(*call.stream, divide_up(plan_.result.shape.size(), stride_),
           Strided<Cells<MatmulCell>>{stride_, {plan_.result.shape[-1], plan_.cell(call, addend)}});
}

namespace {

class PlainMatmulKernel final : public Kernel {
 public:
  PlainMatmulKernel(const Matmul& op, const KernelRequest& request) : plan_(op, request) {}

  void run(const KernelCall& call) const override {
    const std::int64_t columns = plan_.result.shape[-1];
    OnGpu::each_cell(call, plan_.result.shape.size() / columns, columns, plan_.cell(call, nullptr),
                     plan_.depth);
  }

 private:
  PlainMatmul plan_;
};

std::unique_ptr<Kernel> make(const Op& op, const KernelRequest& request) {
  return make_with_transposes(op, request, construct_kernel<Matmul, PlainMatmulKernel>);
}

const bool plain_matmul_registered = register_kernel(
    {typeid(Matmul), Device::Kind::gpu, make, {.floats = Floats::all, .accepts = is_float64_or_integral}});

}  // namespace
}  // namespace sluice::detail::cuda
