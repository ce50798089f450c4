#include "tests/support/simulated_gpu.h"

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <exception>
#include <random>
#include <thread>
#include <utility>

namespace sluice::testing {
namespace {

using std::chrono::microseconds;

/// Shared, since an event may be destroyed before its stream, or a waiting one, gets to it.
struct Mark {
  std::exception_ptr fault;
  std::atomic<bool> reached{false};
};

struct SimulatedEvent final : detail::Event {
  bool finished() override {
    if (!mark->reached) return false;
    if (mark->fault != nullptr) std::rethrow_exception(mark->fault);
    return true;
  }
  std::shared_ptr<Mark> mark = std::make_shared<Mark>();
};

class SimulatedStream final : public detail::Stream {
 public:
  SimulatedStream(std::uint32_t seed, microseconds longest_delay, std::atomic<std::size_t>& waits)
      : random_(seed), longest_delay_(longest_delay), waits_(waits), thread_([this] { serve(); }) {}
  ~SimulatedStream() override {
    add(nullptr);
    thread_.join();
  }

  std::unique_ptr<detail::Event> record() override {
    auto event = std::make_unique<SimulatedEvent>();
    add([this, mark = event->mark] {
      mark->fault = fault_;
      mark->reached = true;
      mark->reached.notify_all();
    });
    return event;
  }

  void wait(detail::Event& event) override {
    ++waits_;
    add([mark = dynamic_cast<SimulatedEvent&>(event).mark] { mark->reached.wait(false); });
  }

  void launch(std::function<void()> work) {
    add([this, work = std::move(work)] {
      // Most work starts at once, so that one stream can get well ahead of another.
      if (random_() % 4 == 0) std::this_thread::sleep_for(longest_delay_ * (random_() % 101) / 100);
      try {
        if (fault_ == nullptr) work();
      } catch (...) {
        fault_ = std::current_exception();
      }
    });
  }

 private:
  /// An empty step ends the thread.
  void add(std::function<void()> step) {
    const std::scoped_lock lock(mutex_);
    steps_.push_back(std::move(step));
    wake_.notify_one();
  }

  std::function<void()> next_step() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return !steps_.empty(); });
    std::function<void()> step = std::move(steps_.front());
    steps_.pop_front();
    return step;
  }

  void serve() {
    while (const std::function<void()> step = next_step()) step();
  }

  // The thread's own.
  std::mt19937 random_;
  microseconds longest_delay_;
  std::exception_ptr fault_;

  std::atomic<std::size_t>& waits_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> steps_;
  std::thread thread_;
};

}  // namespace

void SimulatedGpu::set_delays(std::uint32_t seed, microseconds longest) {
  const std::scoped_lock lock(mutex_);
  seed_ = seed;
  longest_delay_ = longest;
}

std::unique_ptr<detail::Stream> SimulatedGpu::create_stream(int device, detail::StreamRole role) {
  const std::scoped_lock lock(mutex_);
  const auto seed = static_cast<std::uint32_t>((((seed_ * kDevices) + device) * detail::kStreamRoles) +
                                               static_cast<std::size_t>(role));
  return std::make_unique<SimulatedStream>(seed, longest_delay_, counters_.stream_waits);
}

void* SimulatedGpu::allocate(int device, std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;
  const std::scoped_lock lock(mutex_);
  if (device != kHost && bytes_on_device_[device] + bytes > capacity_) return nullptr;
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes) != 0) return nullptr;
  std::memset(memory, 0xff, bytes);
  block_sizes_[memory] = bytes;
  bytes_on_device_[device] += bytes;
  ++counters_.allocations;
  return memory;
}

void SimulatedGpu::release(int device, void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  bytes_on_device_.at(device) -= block_sizes_.at(memory);
  block_sizes_.erase(memory);
  ++counters_.releases;
  std::free(memory);
}

SimulatedGpu& simulated_gpu() {
  static SimulatedGpu* const installed = [] {
    auto gpus = std::make_unique<SimulatedGpu>();
    SimulatedGpu* address = gpus.get();
    detail::install_gpu_backend(std::move(gpus));
    return address;
  }();
  return *installed;
}

void enqueue(detail::Stream& stream, std::function<void()> work) {
  dynamic_cast<SimulatedStream&>(stream).launch(std::move(work));
}

}  // namespace sluice::testing
