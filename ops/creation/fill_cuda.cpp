#include "ops/creation/fill_cuda.h"

#include "ops/creation/fill.h"
#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {
namespace {

class FillKernel final : public Kernel {
 public:
  FillKernel(const Fill& op, const KernelRequest& /*request*/) : value_(op.value), type_(op.type) {}
  FillKernel(const Iota& op, const KernelRequest& /*request*/) : step_(1), type_(op.result) {}

  void run(const KernelCall& call) const override {
    for_each(*call.stream, type_.shape.size(), FillWith{value_, step_, {call.outputs[0], type_.dtype}});
  }

 private:
  double value_ = 0;
  double step_ = 0;
  TensorType type_;
};

const bool fill_registered = register_kernel<Fill, FillKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
                             register_kernel<Iota, FillKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
