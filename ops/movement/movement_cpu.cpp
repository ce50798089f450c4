#include <cstring>

#include "ops/core/primitives.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"
#include "ops/movement/loops_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class CopyKernel final : public Kernel {
 public:
  CopyKernel(const Copy& op, const KernelRequest& request)
      : walk_(broadcast_walk(stored_as(request.outputs[0], op.layout), {request.inputs[0], request.view(0)})),
        dtype_(request.inputs[0].dtype) {
    needs_.input_layouts = {request.inputs[0].layout};
    needs_.output_layouts = {op.layout};
    needs_.strided_inputs = slots(0);
  }

  void run(const KernelCall& call) const override {
    with_word_type(size_of(dtype_), [&]<typename T>(T /*zero*/) { copy<T>(call); });
  }

 private:
  template <typename T>
  void copy(const KernelCall& call) const {
    const int64_t stride = walk_.stride[walk_.axes - 1].first;
    parallel_for(walk_.steps(), kElementsPerTask, [&](int64_t begin, int64_t end) {
      for_each_run(walk_, begin, end, [&](int64_t step, StridedWalk::Offsets at, int64_t count) {
        const T* from = call.input<T>(0) + at.first;
        T* to = call.output<T>(0) + step;
        if (stride == 1) {
          std::copy_n(from, count, to);
        } else {
          for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
        }
      });
    });
  }

  StridedWalk walk_;
  DType dtype_;
};

class CastKernel final : public Kernel {
 public:
  CastKernel(const Cast& op, const KernelRequest& request)
      : size_(request.inputs[0].shape.size()), loop_(cast_loop(request.inputs[0].dtype, op.dtype)) {
    needs_.input_layouts = needs_.output_layouts = {request.inputs[0].layout};
  }

  void run(const KernelCall& call) const override {
    parallel_for(size_, kElementsPerTask,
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

const bool registered =
    register_kernel<Copy, CopyKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<Transfer, TransferKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<Cast, CastKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
