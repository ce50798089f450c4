#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_graph.h>

#include <memory>

#include "engine/stream.h"

namespace sluice::detail::cuda {

/// Also makes `device` current on this thread for good.
std::unique_ptr<Stream> make_stream(int device, StreamRole role);

/// What lies behind a stream that `make_stream` made.
cudaStream_t native(Stream& stream);
/// The stream's own cuDNN handle. Only the compute and side streams have one.
cudnnHandle_t cudnn_handle(Stream& stream);

}  // namespace sluice::detail::cuda
