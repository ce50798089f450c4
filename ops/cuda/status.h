// Checks the status codes of NVIDIA's libraries, and owns the handles that they create.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_graph.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace sluice::detail::cuda {

/// Throws `Error` unless the call succeeded. `action` completes "CUDA cannot ...".
void check(cudaError_t status, std::string_view action);
void check(cudnnStatus_t status, std::string_view action);

/// Clears a CUDA error that has been handled, so that no library mistakes it for an error of its own.
inline void forget_failure() { static_cast<void>(cudaGetLastError()); }

template <auto Destroy>
struct Destroyer {
  // Destroying fails only on a device that has failed already, or while the process exits.
  void operator()(auto* handle) const noexcept { static_cast<void>(Destroy(handle)); }
};

template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

}  // namespace sluice::detail::cuda
