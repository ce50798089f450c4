#include <cstring>

#include "ops/core/primitives.h"
#include "ops/cpu/runs.h"
#include "ops/cpu/strided_copy.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"
#include "ops/movement/loops_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class CopyKernel final : public Kernel {
 public:
  CopyKernel(const Copy& op, const KernelRequest& request)
      : copy_(broadcast_walk(stored_as(request.outputs[0], op.layout), {request.inputs[0], request.view(0)}),
              size_of(request.inputs[0].dtype), StridedCopy::Direction::gather) {
    needs_.input_layouts = {request.inputs[0].layout};
    needs_.output_layouts = {op.layout};
    needs_.strided_inputs = slots(0);
  }

  void run(const KernelCall& call) const override { copy_.run(call.inputs[0], call.outputs[0]); }

 private:
  StridedCopy copy_;
};

class CastKernel final : public Kernel {
 public:
  CastKernel(const Cast& op, const KernelRequest& request)
      : size_(request.inputs[0].shape.size()), loop_(cast_loop(request.inputs[0].dtype, op.dtype)) {
    needs_.input_layouts = needs_.output_layouts = {request.inputs[0].layout};
  }

  void run(const KernelCall& call) const override {
    parallel_for(size_, 2 * kElementsPerTask,
                 [&](int64_t begin, int64_t end) { loop_(call.inputs[0], call.outputs[0], begin, end); });
  }

 private:
  int64_t size_;
  CastLoop loop_;
};

/// Copies between two of the CPU devices that stand in for GPUs.
class TransferKernel final : public Kernel {
 public:
  TransferKernel(const Transfer& /*op*/, const KernelRequest& request) : bytes_(request.inputs[0].bytes()) {}

  void run(const KernelCall& call) const override { std::memcpy(call.outputs[0], call.inputs[0], bytes_); }

 private:
  std::size_t bytes_;
};

const bool movement_registered =
    register_kernel<Copy, CopyKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<Transfer, TransferKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<Cast, CastKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
