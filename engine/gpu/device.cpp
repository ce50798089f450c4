// Finds the GPUs, loading the CUDA module only on a machine that has a driver.
#include <dlfcn.h>
#include <fmt/format.h>
#include <sluice/device.h>
#include <sluice/error.h>

#include <mutex>
#include <ostream>

#include "engine/gpu/stream.h"
#include "engine/support/module.h"

namespace sluice {
namespace {

struct Gpus {
  detail::GpuBackend* backend = nullptr;  // never freed: arrays may outlive any static
  int count = 0;
  std::string why_none = "the NVIDIA driver reports no usable GPU";
};

Gpus load_cuda_module() {
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return {.why_none = "no NVIDIA driver is installed"};
  }
  try {
    void* entry = detail::load_module(detail::kCudaModule, detail::kCudaEntryPoint, detail::Symbols::hidden);
    if (entry == nullptr) return {.why_none = "Sluice was built without CUDA"};
    detail::GpuBackend* backend = reinterpret_cast<detail::CudaEntryPoint>(entry)();
    return {.backend = backend, .count = backend->device_count()};
  } catch (const std::exception& error) {
    return {.why_none = error.what()};
  }
}

/// Returns the GPUs. The first call adopts `stand_in`, if there is one, or else loads the CUDA module.
const Gpus& gpus(std::unique_ptr<detail::GpuBackend>* stand_in = nullptr) {
  static const Gpus* const found = [stand_in] {
    if (stand_in == nullptr) return new Gpus(load_cuda_module());
    const int count = (*stand_in)->device_count();
    return new Gpus{.backend = stand_in->release(), .count = count};
  }();
  return *found;
}

}  // namespace

int gpu_count() { return gpus().count; }

bool has_peer_access(Device from, Device to) {
  if (!from.is_gpu() || !to.is_gpu()) return from.kind == to.kind;
  detail::gpu_backend(to);
  return from == to || detail::gpu_backend(from).has_peer_access(from.index, to.index);
}

std::string to_string(Device device) {
  if (device.is_gpu()) return fmt::format("gpu:{}", device.index);
  return device.index == 0 ? "cpu" : fmt::format("cpu:{}", device.index);
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

detail::GpuBackend& detail::gpu_backend(Device device) {
  const Gpus& found = gpus();
  if (found.count == 0) throw Error(fmt::format("cannot use {}: {}", to_string(device), found.why_none));
  if (!device.is_gpu() || device.index < 0 || device.index >= found.count) {
    throw Error(fmt::format("cannot use {}: this machine has {} GPU{}, counted from 0", to_string(device),
                            found.count, found.count == 1 ? "" : "s"));
  }
  return *found.backend;
}

void detail::install_gpu_backend(std::unique_ptr<GpuBackend> backend) {
  gpus(&backend);
  if (backend != nullptr) throw Error("a GPU backend must be installed before any GPU is looked for");
}

}  // namespace sluice
