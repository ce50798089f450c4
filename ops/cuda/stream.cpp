// Implements streams and events. Both are borrowed from pools that are never destroyed, so releasing one
// makes no CUDA call and is safe on any thread, even while the process exits.
#include "ops/cuda/stream.h"

#include <nvtx3/nvToolsExt.h>
#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "ops/cuda/cudnn.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/status.h"
#include "ops/cuda/trial/testbed.h"

namespace sluice::detail::cuda {
namespace {

template <typename T>
class Pool {
 public:
  /// Returns a spare item, or the result of `make` if the pool is empty.
  template <typename Make>
  T take(const Make& make) {
    std::unique_lock lock(mutex_);
    if (spares_.empty()) {
      lock.unlock();
      return make();
    }
    T spare = std::move(spares_.back());
    spares_.pop_back();
    return spare;
  }

  void give(T spare) {
    const std::scoped_lock lock(mutex_);
    spares_.push_back(std::move(spare));
  }

 private:
  std::mutex mutex_;
  std::vector<T> spares_;
};

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

OwnedEvent make_event(bool timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
        "create an event");
  return OwnedEvent(event);
}

struct Queue {
  Owned<cudaStream_t, cudaStreamDestroy> stream;
  CudnnHandle cudnn;
};

Queue make_queue(StreamRole role, bool yields) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "read the range of stream priorities");
  // A smaller number is a higher priority.
  const int usual = yields ? lowest : std::max(highest, lowest - 1);
  const int priority = role == StreamRole::communication ? highest : usual;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "create a stream");
  Queue queue;
  queue.stream.reset(stream);
  if (role == StreamRole::compute || role == StreamRole::side) {
    queue.cudnn = make_cudnn_handle();
    check(cudnnSetStream(queue.cudnn.get(), stream), "use a stream");
  }
  return queue;
}

struct Pools {
  Pool<OwnedEvent> events;
  Pool<OwnedEvent> timed_events;
  std::array<Pool<Queue>, kStreamRoles> queues;
  Pool<Queue> yielding_queues;
};

class CudaEvent final : public Event {
 public:
  CudaEvent(int device, Pools& pools, bool timed)
      : device_(device),
        pool_(timed ? pools.timed_events : pools.events),
        event_(pool_.take([timed] { return make_event(timed); })) {}
  // A waiting stream has already captured the event's state, so the event may be recorded again.
  ~CudaEvent() override { pool_.give(std::move(event_)); }

  bool finished() override {
    // A runtime that is unloading runs nothing more, so there is nothing left to wait for.
    if (int count = 0; cudaGetDeviceCount(&count) == cudaErrorCudartUnloading) return true;
    const DeviceScope scope(device_);
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) {
      forget_failure();
      return false;
    }
    check(status, "finish the work queued on the GPU");
    return true;
  }

  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<const CudaEvent&>(earlier).native(), native()),
          "read the time of an event");
    return 1e-3 * milliseconds;
  }

  [[nodiscard]] cudaEvent_t native() const { return event_.get(); }

 private:
  int device_;
  Pool<OwnedEvent>& pool_;
  OwnedEvent event_;
};

class CudaStream final : public Stream {
 public:
  CudaStream(int device, StreamRole role, Pools& pools, bool yields = false)
      : device_(device),
        pools_(pools),
        queues_(yields ? pools.yielding_queues : pools.queues.at(static_cast<std::size_t>(role))),
        queue_(queues_.take([=] { return make_queue(role, yields); })) {}
  ~CudaStream() override { queues_.give(std::move(queue_)); }

  std::unique_ptr<Event> record() override { return mark(false); }
  std::unique_ptr<Event> record_time() override { return mark(true); }

  void wait(Event& event) override {
    check(cudaStreamWaitEvent(queue_.stream.get(), static_cast<CudaEvent&>(event).native()),
          "make a stream wait");
  }

  Stream& branch(std::size_t index) override {
    while (branches_.size() <= index)
      branches_.push_back(std::make_unique<CudaStream>(device_, StreamRole::side, pools_, branches_.empty()));
    return *branches_[index];
  }

  std::unique_ptr<Capture> capture(const std::function<void()>& work) override {
    return capture_graph(queue_.stream.get(), work);
  }
  void replay(Capture& work) override { launch_graph(queue_.stream.get(), work); }

  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] const Queue& queue() const { return queue_; }

 private:
  std::unique_ptr<Event> mark(bool timed) {
    auto event = std::make_unique<CudaEvent>(device_, pools_, timed);
    check(cudaEventRecord(event->native(), queue_.stream.get()), "record an event");
    return event;
  }

  int device_;
  Pools& pools_;
  Pool<Queue>& queues_;
  Queue queue_;
  std::vector<std::unique_ptr<CudaStream>> branches_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(int device, StreamRole role) {
  check(cudaSetDevice(device), "use the GPU");
  return std::make_unique<CudaStream>(device, role, per_device<Pools>(device));
}

cudaStream_t native(Stream& stream) { return static_cast<CudaStream&>(stream).queue().stream.get(); }

cudnnHandle_t cudnn_handle(Stream& stream) { return static_cast<CudaStream&>(stream).queue().cudnn.get(); }

void check_runtime(int status, const char* action) { check(static_cast<cudaError_t>(status), action); }

std::shared_ptr<Stream> borrow_stream(Device device) {
  struct Borrowed {
    explicit Borrowed(int index) : scope(index), stream(make_stream(index, StreamRole::compute)) {}
    DeviceScope scope;
    std::unique_ptr<Stream> stream;
  };
  const auto borrowed = std::make_shared<Borrowed>(device.index);
  return {borrowed, borrowed->stream.get()};
}

void launch_function(Stream& stream, const void* function, std::int64_t blocks, const void* argument) {
  if (blocks > std::numeric_limits<int>::max()) throw Error("the array is too large for one GPU launch");
  void* arguments = const_cast<void*>(argument);  // CUDA only reads it
  const dim3 grid(static_cast<unsigned>(blocks));
  check(cudaLaunchKernel(function, grid, dim3(kThreads), &arguments, 0, native(stream)), "launch a kernel");
}

void launch_cooperatively(Stream& stream, const void* function, std::int64_t blocks, const void* argument) {
  constexpr std::string_view kAction = "launch a cooperative kernel";
  int multiprocessors = 0;
  int blocks_on_each = 0;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount,
                               static_cast<CudaStream&>(stream).device()),
        kAction);
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_on_each, function, kThreads, 0), kAction);
  // A quarter of the GPU is left to NCCL, or the launch would wait for a running collective to end. The
  // program's blocks are divided evenly among the launched blocks.
  const std::int64_t turns = divide_up(blocks, std::max(multiprocessors * blocks_on_each * 3 / 4, 1));
  const dim3 grid(static_cast<unsigned>(divide_up(blocks, turns)));
  void* arguments = const_cast<void*>(argument);
  check(cudaLaunchCooperativeKernel(function, grid, dim3(kThreads), &arguments, 0, native(stream)), kAction);
}

}  // namespace sluice::detail::cuda
