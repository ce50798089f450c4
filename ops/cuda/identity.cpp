// Identifies a GPU and the software that drives it, for the caches of autotuned plans and of trial results.
#include <cublasLt.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sluice/version.h>

#include <filesystem>

#include <nvrtc.h>
#include "ops/cuda/device_scope.h"
#include "ops/cuda/status.h"
#include "ops/cuda/trial/testbed.h"

namespace sluice::detail::cuda {
namespace {

/// Returns the module file's size and time, since two builds of one version may have different kernels.
std::string module_stamp() {
  Dl_info module{};
  dladdr(reinterpret_cast<void*>(&module_stamp), &module);
  std::error_code ignored;
  return fmt::format(
      "{:x}-{:x}", std::filesystem::file_size(module.dli_fname, ignored),
      static_cast<std::uint64_t>(
          std::filesystem::last_write_time(module.dli_fname, ignored).time_since_epoch().count()));
}

struct CurrentGpu : GpuIdentity {
  CurrentGpu() {
    constexpr std::string_view kAction = "identify a GPU";
    int device = 0;
    int driver = 0;
    int runtime = 0;
    cudaDeviceProp properties{};
    check(cudaGetDevice(&device), kAction);
    check(cudaGetDeviceProperties(&properties, device), kAction);
    check(cudaDriverGetVersion(&driver), kAction);
    check(cudaRuntimeGetVersion(&runtime), kAction);
    int major = 0;
    int minor = 0;
    nvrtcVersion(&major, &minor);
    model = static_cast<const char*>(properties.name);
    software = fmt::format(
        "{} multiprocessors, driver {}, CUDA {}, cuDNN {}, cuBLASLt {}, NVRTC {}.{}, Sluice {} build {}",
        properties.multiProcessorCount, driver, runtime, cudnnGetVersion(), cublasLtGetVersion(), major,
        minor, SLUICE_VERSION, module_stamp());
  }
};

}  // namespace

GpuIdentity identify_gpu(Device device) {
  const GpuIdentity& identity = per_device<CurrentGpu>(device.index);
  return identity;
}

}  // namespace sluice::detail::cuda
