#include "ops/cuda/status.h"

#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <string>

namespace sluice::detail::cuda {

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  forget_failure();
  throw Error("CUDA cannot " + std::string(action) + ": " + cudaGetErrorString(status));
}

void check(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  std::ranges::replace(detail, '\n', ' ');
  std::string message = "cuDNN cannot " + std::string(action) + ": " + cudnnGetErrorString(status);
  if (detail[0] != '\0') message += std::string(" (") + detail.data() + ")";
  throw Error(message);
}

}  // namespace sluice::detail::cuda
