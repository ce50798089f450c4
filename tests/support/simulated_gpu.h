// GPUs made of threads and host memory, so that the code which orders streams runs on any machine.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "engine/gpu/stream.h"

namespace sluice::testing {

/// Each stream is a thread that pauses at random before its work. Any thread may call any method.
class SimulatedGpu final : public detail::GpuBackend {
 public:
  static constexpr int kDevices = 2;
  static constexpr std::size_t kUnlimited = SIZE_MAX;

  /// Totals since the process started.
  struct Counters {
    std::atomic<std::size_t> stream_waits{0};
    /// Kernels that were queued one by one, and those of them that went to a branch.
    std::atomic<std::size_t> launches{0};
    std::atomic<std::size_t> branch_launches{0};
    std::atomic<std::size_t> captures{0};
    /// The branches that the latest capture used.
    std::atomic<std::size_t> captured_branches{0};
    std::atomic<std::size_t> replays{0};
    /// Those that broke one of CUDA's rules, or were refused.
    std::atomic<std::size_t> failed_captures{0};
    /// Of device and pinned memory together.
    std::atomic<std::size_t> allocations{0};
    std::atomic<std::size_t> releases{0};
    std::atomic<bool> refuses_captures{false};
  };

  /// For streams made from now on. An engine makes each of its streams at the first use.
  void set_delays(std::uint32_t seed, std::chrono::microseconds longest);
  /// The most that each device can hold. Pinned memory has no limit.
  void set_capacity(std::size_t bytes) { capacity_ = bytes; }
  /// New memory is no longer filled, so the system never has to provide it.
  void leave_memory_untouched() { fills_ = false; }
  void refuse_captures(bool refuse) { counters_.refuses_captures = refuse; }
  [[nodiscard]] const Counters& counters() const { return counters_; }

  [[nodiscard]] int device_count() const override { return kDevices; }
  [[nodiscard]] bool has_peer_access(int /*from*/, int /*to*/) const override { return true; }
  std::unique_ptr<detail::Stream> create_stream(int device, detail::StreamRole role) override;
  /// New memory is filled with 0xff, which reads as NaN.
  void* allocate(int device, std::size_t bytes) override;
  void release(int device, void* memory) noexcept override;
  void fill(int /*device*/, void* memory, unsigned char byte, std::size_t bytes) override {
    std::memset(memory, byte, bytes);
  }
  void* allocate_pinned(int /*device*/, std::size_t bytes) override { return allocate(kHost, bytes); }
  void release_pinned(int /*device*/, void* memory) noexcept override { release(kHost, memory); }

 private:
  static constexpr int kHost = -1;

  Counters counters_;
  std::atomic<std::size_t> capacity_{kUnlimited};
  std::atomic<bool> fills_{true};

  std::mutex mutex_;
  std::uint32_t seed_ = 0;
  std::chrono::microseconds longest_delay_{100};
  std::map<int, std::size_t> bytes_on_device_;
  std::map<void*, std::size_t> block_sizes_;
};

/// The process's GPUs, installed at the first call. That must come before any GPU is looked for.
SimulatedGpu& simulated_gpu();

/// Queues `work` on a simulated stream, as a launch would. If it throws, the stream has failed: it
/// skips its later work, and its later events throw the same.
void enqueue(detail::Stream& stream, std::function<void()> work);

}  // namespace sluice::testing
