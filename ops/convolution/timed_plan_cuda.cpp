#include "ops/convolution/timed_plan_cuda.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <mutex>

#include "memory/storage.h"
#include "ops/cuda/capture.h"
#include "ops/cuda/per_device.h"

namespace sluice::detail::cuda {
namespace {

/// Kernels are made on any thread, so they cannot plan with a stream of the engine's, or its handle.
class Planner {
 public:
  Planner() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    stream_.reset(stream);
    check(cudnnSetStream(handle_.get(), stream), "use a stream");
    for (auto& mark : marks_) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event), "create an event");
      mark.reset(event);
    }
    int device = 0;
    cudaDeviceProp properties{};
    check(cudaGetDevice(&device), "identify a GPU");
    check(cudaGetDeviceProperties(&properties, device), "identify a GPU");
    gpu_ = static_cast<const char*>(properties.name);
  }

  Plan plan(const Convolution& op, const KernelRequest& request) {
    const std::scoped_lock lock(mutex_);
    return plan_convolution(op,
                            {.dtype = request.inputs[0].dtype,
                             .accumulate = op.has_addend(request.inputs.size()),
                             .numerics = request.numerics,
                             .seconds = [&](const Plan& candidate) { return time(candidate, request); },
                             .gpu = gpu_},
                            {.handle = handle_.get()});
  }

 private:
  /// Waits for the stream however its scope ends, since a block must be idle when it returns to its pool.
  struct Scratch {
    explicit Scratch(cudaStream_t user) : stream(user) {}
    ~Scratch() { static_cast<void>(cudaStreamSynchronize(stream)); }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    void* zeros(Device device, std::size_t bytes) {
      void* memory = blocks.emplace_back(pool_of(device), bytes).data();
      if (bytes > 0) check(cudaMemsetAsync(memory, 0, bytes, stream), "clear memory");
      return memory;
    }

    cudaStream_t stream;
    std::deque<Block> blocks;
  };

  /// The least of a few trials, as any may meet other work. They are replayed if they can be, or a small
  /// convolution's time would be that of launching it.
  double time(const Plan& candidate, const KernelRequest& request) const {
    constexpr int kTrials = 4;
    constexpr int kRunsInTrial = 5;
    Scratch scratch(stream_.get());
    const std::array<const void*, 3> addresses{scratch.zeros(request.device, request.inputs[0].bytes()),
                                               scratch.zeros(request.device, request.inputs[1].bytes()),
                                               scratch.zeros(request.device, request.outputs[0].bytes())};
    void* workspace = scratch.zeros(request.device, candidate.workspace());
    const auto run = [&](int times) {
      for (int i = 0; i < times; ++i) candidate.run(handle_.get(), kConvolutionIds, addresses, workspace);
    };
    run(1);  // loads its kernels
    const std::unique_ptr<Capture> graph = capture_graph(stream_.get(), [&] { run(kRunsInTrial); });
    float least = std::numeric_limits<float>::infinity();
    for (int trial = 0; trial < kTrials; ++trial) {
      check(cudaEventRecord(marks_[0].get(), stream_.get()), "time a plan");
      graph != nullptr ? launch_graph(stream_.get(), *graph) : run(kRunsInTrial);
      check(cudaEventRecord(marks_[1].get(), stream_.get()), "time a plan");
      check(cudaEventSynchronize(marks_[1].get()), "time a plan");
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, marks_[0].get(), marks_[1].get()), "time a plan");
      least = std::min(least, milliseconds);
    }
    return 1e-3 * least / kRunsInTrial;
  }

  std::mutex mutex_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  CudnnHandle handle_ = make_cudnn_handle();
  std::array<Owned<cudaEvent_t, cudaEventDestroy>, 2> marks_;
  std::string gpu_;
};

}  // namespace

Plan plan_on_device(const Convolution& op, const KernelRequest& request) {
  auto& planner = per_device<Planner>(request.device.index);
  const DeviceScope scope(request.device.index);
  return planner.plan(op, request);
}

}  // namespace sluice::detail::cuda
