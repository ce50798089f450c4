// Defines the CUDA module's entry point, and allocates GPU memory and pinned host memory.
#include <cuda_runtime_api.h>
#include <sluice/error.h>

#include <string>

#include "engine/gpu/stream.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"

namespace sluice::detail::cuda {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// Returns the number of GPUs. If there are none, it throws an error that gives the reason.
int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  forget_failure();
  if (status == cudaErrorInsufficientDriver) {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "read the driver's version");
    if (driver == 0) throw Error("no NVIDIA driver is installed");
    throw Error("the NVIDIA driver supports CUDA " + version_text(driver) + ", but Sluice was built with " +
                version_text(CUDART_VERSION));
  }
  if (status == cudaErrorStubLibrary) throw Error("the NVIDIA driver that was found is only a stub");
  if (status != cudaErrorNoDevice) check(status, "start");
  throw Error("the NVIDIA driver reports no GPU");
}

/// Returns whether an allocation succeeded. Throws for any failure other than running out of memory.
bool allocated(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    forget_failure();
    return false;
  }
  check(status, "allocate memory");
  return true;
}

/// Freeing fails only on a device that has failed already, or while the process exits. Either way
/// the memory is of no more use.
void free_quietly(int device, cudaError_t (*free)(void*), void* memory) noexcept {
  try {
    const DeviceScope scope(device);
    check(free(memory), "free memory");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

class CudaBackend final : public GpuBackend {
 public:
  [[nodiscard]] int device_count() const override { return count_; }

  [[nodiscard]] bool has_peer_access(int from, int to) const override {
    int possible = 0;
    check(cudaDeviceCanAccessPeer(&possible, from, to), "ask whether two GPUs are peers");
    return possible != 0;
  }

  std::unique_ptr<Stream> create_stream(int device, StreamRole role) override {
    return make_stream(device, role);
  }

  void* allocate(int device, std::size_t bytes) override {
    const DeviceScope scope(device);
    void* memory = nullptr;
    return allocated(cudaMalloc(&memory, bytes)) ? memory : nullptr;
  }

  void release(int device, void* memory) noexcept override { free_quietly(device, cudaFree, memory); }

  // The per-thread stream neither waits for the engine's streams nor disturbs a graph capture on them.
  void fill(int device, void* memory, unsigned char byte, std::size_t bytes) override {
    const DeviceScope scope(device);
    check(cudaMemsetAsync(memory, byte, bytes, cudaStreamPerThread), "fill memory");
    check(cudaStreamSynchronize(cudaStreamPerThread), "fill memory");
  }

  // With unified addressing, every device reaches mapped memory at the host's own address.
  void* allocate_pinned(int device, std::size_t bytes) override {
    const DeviceScope scope(device);
    void* memory = nullptr;
    const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    return allocated(status) ? memory : nullptr;
  }

  void release_pinned(int device, void* memory) noexcept override {
    free_quietly(device, cudaFreeHost, memory);
  }

 private:
  int count_ = count_devices();
};

}  // namespace
}  // namespace sluice::detail::cuda

extern "C" [[gnu::visibility("default")]] sluice::detail::GpuBackend* sluice_cuda_backend() {
  static auto* const backend = new sluice::detail::cuda::CudaBackend;
  return backend;
}
