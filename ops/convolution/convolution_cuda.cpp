#include "ops/convolution/convolution_cuda.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "ops/convolution/plan_cuda.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/stream.h"
#include "ops/cuda/trial/testbed.h"

namespace sluice::detail::cuda {
namespace {

/// Returns the best of a few timings, since other work may disturb any of them. The runs are replayed as a
/// CUDA graph if possible, because launch overhead would dominate a small convolution. The operands are
/// random, since tensor cores multiply zeros at a clock rate that real data would not sustain.
double seconds_of(const Plan& candidate, const KernelRequest& request) {
  constexpr int kTimings = 4;
  constexpr int kRunsInTiming = 5;
  Testbed testbed(request.device, Testbed::Overflow::throws);
  Stream& stream = testbed.stream();
  const std::array<const void*, 3> addresses{testbed.filled(request.inputs[0], {1}).data,
                                             testbed.filled(request.inputs[1], {2}).data,
                                             testbed.filled(request.outputs[0], {3}).data};
  void* workspace = testbed.poisoned(candidate.workspace());
  const auto run = [&](int times) {
    for (int i = 0; i < times; ++i)
      candidate.run(cudnn_handle(stream), kConvolutionIds, addresses, workspace);
  };
  run(1);  // This warm-up run loads the plan's kernels.
  const std::unique_ptr<Capture> graph = stream.capture([&] { run(kRunsInTiming); });
  double least = std::numeric_limits<double>::infinity();
  for (int timing = 0; timing < kTimings; ++timing) {
    const std::unique_ptr<Event> start = stream.record_time();
    graph != nullptr ? stream.replay(*graph) : run(kRunsInTiming);
    const std::unique_ptr<Event> end = stream.record_time();
    testbed.wait();
    least = std::min(least, end->seconds_since(*start));
  }
  return least / kRunsInTiming;
}

}  // namespace

Plan plan_on_device(const Convolution& op, const KernelRequest& request,
                    const std::vector<std::int64_t>& refused) {
  auto& planner = per_device<Planner>(request.device.index);
  const std::string gpu = identify_gpu(request.device).model;
  const DeviceScope scope(request.device.index);
  const std::scoped_lock lock(planner.mutex);
  return plan_convolution(op,
                          {.dtype = request.inputs[0].dtype,
                           .accumulate = op.epilogue.addend.has_value(),
                           .numerics = request.numerics,
                           .workspace_limit = request.workspace_limit,
                           .refused_engines = refused,
                           .seconds = [&](const Plan& candidate) { return seconds_of(candidate, request); },
                           .gpu = gpu},
                          {.handle = planner.handle.get()});
}

namespace {

class Cudnn {
 public:
  Cudnn(const Convolution& op, const KernelRequest& request, const std::vector<std::int64_t>& refused)
      : plan_(plan_on_device(op, request, refused)), may_use_tf32_(request.numerics.tf32 != Tf32::off) {}

  [[nodiscard]] std::size_t workspace() const { return plan_.workspace(); }
  [[nodiscard]] std::int64_t algorithm() const { return plan_.engine(); }
  [[nodiscard]] std::string variant() const { return plan_.name() + (may_use_tf32_ ? "" : ", no TF32"); }
  [[nodiscard]] bool uses_tf32() const { return may_use_tf32_; }
  void run(Stream& stream, const std::array<const void*, 3>& addresses, void* workspace) const {
    plan_.run(cudnn_handle(stream), kConvolutionIds, addresses, workspace);
  }

 private:
  Plan plan_;
  bool may_use_tf32_;
};

const bool convolution_registered = register_convolution_library<Cudnn>();

}  // namespace
}  // namespace sluice::detail::cuda
