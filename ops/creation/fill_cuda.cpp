#include "ops/creation/fill_cuda.h"

#include "ops/core/kernel.h"
#include "ops/creation/fill.h"
#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {
namespace {

class FillKernel final : public Kernel {
 public:
  FillKernel(const Fill& op, const KernelRequest& request)
      : value_(op.value), dtype_(request.outputs[0].dtype), size_(request.outputs[0].shape.size()) {}

  void run(const KernelCall& call) const override {
    dtype_ == DType::float32 ? run_as<float>(call) : run_as<std::int64_t>(call);
  }

 private:
  template <typename T>
  void run_as(const KernelCall& call) const {
    for_each(*call.stream, size_, FillWith<T>{static_cast<T>(value_), call.output<T>(0)});
  }

  double value_;
  DType dtype_;
  std::int64_t size_;
};

const bool registered = register_kernel<Fill, FillKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
