// What the engine needs of a GPU. The CUDA module implements it; so do the tests, with threads.
#pragma once

#include <sluice/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sluice::detail {

/// Each GPU has one stream of each role. Communication runs at high priority.
enum class StreamRole : std::uint8_t { compute, side, copy_in, copy_out, communication };
inline constexpr std::size_t kStreamRoles = 5;

/// A mark in a stream. Any thread may destroy one, at any time.
class Event {
 public:
  virtual ~Event() = default;
  /// Whether the work before the mark has finished. Never blocks. Throws if the device has failed.
  virtual bool finished() = 0;
};

/// An ordered queue of device work. Only its device's submitting thread calls it.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual std::unique_ptr<Event> record() = 0;
  /// Holds back later work until `event`, which may be another device's, has finished.
  virtual void wait(Event& event) = 0;
};

/// The GPUs of this process. Any thread may call it.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;

  [[nodiscard]] virtual int device_count() const = 0;
  [[nodiscard]] virtual bool has_peer_access(int from, int to) const = 0;
  /// Called on the device's submitting thread, before any of its work. The backend may bind that
  /// thread to the device.
  virtual std::unique_ptr<Stream> create_stream(int device, StreamRole role) = 0;

  /// Memory aligned to 256 bytes, or null if there is not enough.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  virtual void release(int device, void* memory) noexcept = 0;
  /// Page-locked host memory that every device can address, or null if there is not enough. It is
  /// got through `device`, so that no other is started for it.
  virtual void* allocate_pinned(int device, std::size_t bytes) = 0;
  virtual void release_pinned(int device, void* memory) noexcept = 0;
};

/// The backend, from the CUDA module at the first call. Throws, with the reason, unless `device`
/// is a GPU that exists.
GpuBackend& gpu_backend(Device device);

/// Stands in for the CUDA module. Throws if a GPU has been looked for already.
void install_gpu_backend(std::unique_ptr<GpuBackend> backend);

/// The module's file, beside the library, and the function it exports. That returns a backend
/// that lives as long as the process, or throws the reason why no GPU can be used.
inline constexpr const char* kCudaModule = "libsluice_cuda.so";
inline constexpr const char* kCudaEntryPoint = "sluice_cuda_backend";
using CudaEntryPoint = GpuBackend* (*)();

}  // namespace sluice::detail
