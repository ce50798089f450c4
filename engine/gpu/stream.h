// Declares the engine's GPU interface. The CUDA module implements it, and tests mock it with threads.
#pragma once

#include <sluice/device.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace sluice::detail {

/// Each GPU has one stream of each role. Communication runs at high priority.
enum class StreamRole : std::uint8_t { compute, side, copy_in, copy_out, communication };
inline constexpr std::size_t kStreamRoles = 5;

/// Marks a point in a stream, like a CUDA event. Any thread may destroy an event, at any time.
class Event {
 public:
  virtual ~Event() = default;
  /// Returns whether the work before the event has finished, without blocking. Throws if the device failed.
  virtual bool finished() = 0;
  /// Returns the time between two finished events of one device. Both must come from `record_time`.
  [[nodiscard]] virtual double seconds_since(const Event& earlier) const = 0;
};

/// Holds captured work, like a CUDA graph, which one launch replays with the same addresses and arguments.
/// Any thread may destroy a capture, even while a replay of it is queued.
class Capture {
 public:
  virtual ~Capture() = default;
};

/// A stream is an ordered queue of device work. Only its device's submitting thread calls it.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual std::unique_ptr<Event> record() = 0;
  /// Holds back later work until `event`, which may be another device's, has finished.
  virtual void wait(Event& event) = 0;
  /// Records an event with a timestamp, which costs more than `record`.
  virtual std::unique_ptr<Event> record_time() = 0;

  /// Returns one of this stream's further streams, of which the first has a lower priority. The caller makes
  /// a branch wait for this stream first, and makes this stream wait for the branch at the end.
  virtual Stream& branch(std::size_t index) = 0;
  /// Captures what `work` queues on this stream and its branches, without running it. `work` may wait only
  /// for events that it has recorded. Returns null if the capture fails or `work` throws.
  virtual std::unique_ptr<Capture> capture(const std::function<void()>& work) = 0;
  virtual void replay(Capture& work) = 0;

  /// These two calls label the work queued between them for the vendor's profiler, as an NVTX range does.
  virtual void begin_range(const std::string& /*name*/) {}
  virtual void end_range() {}
};

/// Labels the work queued during its lifetime, for the vendor's profiler. It ignores a null stream.
class StreamRange {
 public:
  StreamRange(Stream* stream, const std::string& name) : stream_(stream) {
    if (stream != nullptr) stream->begin_range(name);
  }
  ~StreamRange() {
    if (stream_ != nullptr) stream_->end_range();
  }
  StreamRange(const StreamRange&) = delete;
  StreamRange& operator=(const StreamRange&) = delete;

 private:
  Stream* stream_;
};

/// Gives access to the GPUs of this process. Any thread may call it.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;

  [[nodiscard]] virtual int device_count() const = 0;
  [[nodiscard]] virtual bool has_peer_access(int from, int to) const = 0;
  /// The device's submitting thread calls this before any of its work. The backend may bind that thread to
  /// the device.
  virtual std::unique_ptr<Stream> create_stream(int device, StreamRole role) = 0;

  /// Returns device memory aligned to 256 bytes, or null if there is not enough.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  virtual void release(int device, void* memory) noexcept = 0;
  /// Sets each byte of idle device memory, and waits until that is done.
  virtual void fill(int device, void* memory, unsigned char byte, std::size_t bytes) = 0;
  /// Returns pinned host memory that every device can address, or null if there is not enough. The memory is
  /// allocated through `device`, so that no other device is initialized for it.
  virtual void* allocate_pinned(int device, std::size_t bytes) = 0;
  virtual void release_pinned(int device, void* memory) noexcept = 0;
};

/// Returns the backend, loading the CUDA module at the first call. Throws, with the reason, unless `device`
/// is a GPU that exists.
GpuBackend& gpu_backend(Device device);

/// Installs a backend in place of the CUDA module. Throws if the GPUs have already been looked up.
void install_gpu_backend(std::unique_ptr<GpuBackend> backend);

/// These name the CUDA module's file, beside the library, and its entry point. The entry point returns a
/// backend that lives as long as the process, or throws the reason why no GPU can be used.
inline constexpr const char* kCudaModule = "libsluice_cuda.so";
inline constexpr const char* kCudaEntryPoint = "sluice_cuda_backend";
using CudaEntryPoint = GpuBackend* (*)();

}  // namespace sluice::detail
