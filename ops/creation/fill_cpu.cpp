#include "ops/cpu/runs.h"
#include "ops/creation/fill.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

class FillKernel final : public Kernel {
 public:
  FillKernel(const Fill& op, const KernelRequest& /*request*/) : type_(op.type), value_(op.value) {}

  void run(const KernelCall& call) const override {
    with_element_type(type_.dtype, [&]<typename T>(T /*zero*/) { fill(call.output<T>(0)); });
  }

 private:
  template <typename T>
  void fill(T* out) const {
    parallel_for(type_.shape.size(), kElementsPerTask, [&](std::int64_t begin, std::int64_t end) {
      std::fill(out + begin, out + end, convert<T>(value_));
    });
  }

  TensorType type_;
  double value_;
};

const bool registered = register_kernel<Fill, FillKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
