#include "ops/cpu/runs.h"
#include "ops/cpu/strided_copy.h"
#include "ops/creation/fill.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class FillKernel final : public Kernel {
 public:
  FillKernel(const Fill& op, const KernelRequest& /*request*/)
      : spread_(strided_walk({op.type.shape.size()}, {0}), size_of(op.type.dtype),
                StridedCopy::Direction::gather) {
    Elements{value_.data(), op.type.dtype}.set(0, op.value);
  }

  void run(const KernelCall& call) const override { spread_.run(value_.data(), call.outputs[0]); }

 private:
  StridedCopy spread_;
  alignas(double) std::array<std::byte, sizeof(double)> value_{};
};

class IotaKernel final : public Kernel {
 public:
  IotaKernel(const Iota& op, const KernelRequest& /*request*/) : type_(op.result) {}

  void run(const KernelCall& call) const override {
    with_element_type(type_.dtype, [&]<typename T>(T /*zero*/) {
      parallel_for(type_.shape.size(), kElementsPerTask,
                   [out = call.output<T>(0)](int64_t begin, int64_t end) {
                     // A double saturates where it does not fit, as in the other progressions.
                     using Count = std::conditional_t<std::is_same_v<T, int64_t>, int64_t, double>;
                     for (int64_t i = begin; i < end; ++i) out[i] = convert<T>(static_cast<Count>(i));
                   });
    });
  }

 private:
  TensorType type_;
};

const bool fill_registered = register_kernel<Fill, FillKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
                             register_kernel<Iota, IotaKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
