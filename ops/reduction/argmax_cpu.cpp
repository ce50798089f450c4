
#include "ops/cpu/runs.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"
#include "ops/reduction/maximum.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

using std::int64_t;
class ArgmaxKernel final : public Kernel {
 public:
  ArgmaxKernel(const Argmax& op, const KernelRequest& request)
      : walk_(reduction_walk(request.inputs[0].shape, slots(op.axis), request.view(0))),
        dtype_(request.inputs[0].dtype) {
    needs_.strided_inputs = slots(0);
  }

  void run(const KernelCall& call) const override {
    const int64_t count = walk_.reduced.size[0];
    parallel_for(walk_.kept.steps(), grain_for(count), [&](int64_t begin, int64_t end) {
      with_number_type(dtype_, [&]<typename T>(T /*zero*/) {
        for (int64_t i = begin; i < end; ++i) {
          call.output<int64_t>(0)[i] =
              first_maximum(call.input<T>(0) + walk_.kept.at(i).first, count, walk_.reduced.stride[0].first);
        }
      });
    });
  }

 private:
  ReductionWalk walk_;
  DType dtype_;
};

const bool argmax_registered = register_kernel<Argmax, ArgmaxKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
