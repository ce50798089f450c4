#include "ops/cuda/device_scope.h"

#include <cuda.h>
#include <sluice/error.h>

#include <string>

#include "ops/comm/device_link.h"
#include "ops/cuda/status.h"

namespace sluice::detail::cuda {
namespace {

/// Looks up a driver function through the runtime, so that the module loads on a machine with no driver.
template <typename Function>
Function* driver_function(const char* name) {
  constexpr unsigned kSignatureOfVersion = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, kSignatureOfVersion, cudaEnableDefault),
        "reach the driver");
  if (function == nullptr) throw Error(std::string("the NVIDIA driver lacks ") + name);
  return reinterpret_cast<Function*>(function);
}

/// Unlike the runtime API, these driver calls distinguish a thread with no device from one on device 0.
struct Contexts {
  decltype(cuCtxGetCurrent)* get_current = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_current = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Contexts& contexts() {
  static const Contexts functions;
  return functions;
}

thread_local int gate_depth = 0;

}  // namespace

DeviceScope::Pass::Pass() {
  if (gate_depth++ == 0) launch_gate().lock_shared();
}

DeviceScope::Pass::~Pass() {
  if (--gate_depth == 0) launch_gate().unlock_shared();
}

DeviceScope::DeviceScope(int device) {
  if (contexts().get_current(&previous_) != CUDA_SUCCESS) previous_ = nullptr;
  check(cudaSetDevice(device), "use the GPU");
}

DeviceScope::~DeviceScope() {
  // This fails only while the process exits.
  if (previous_ != nullptr) static_cast<void>(contexts().set_current(previous_));
}

}  // namespace sluice::detail::cuda
