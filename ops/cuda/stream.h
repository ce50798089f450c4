// All streams are non-blocking, and are joined by events. The compute stream's branch has a lower priority,
// and the communication stream the highest. The branch and the side stream, which compresses and updates
// beside the backward pass, each have their own cuDNN handle. Copies in and copies out have a stream each.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_graph.h>

#include <memory>

#include "engine/gpu/stream.h"
#include "ops/cuda/launch.h"

namespace sluice::detail::cuda {

/// Creates a stream, and leaves `device` current on this thread.
std::unique_ptr<Stream> make_stream(int device, StreamRole role);

/// Returns the stream's own cuDNN handle. Only the compute and side streams have one.
cudnnHandle_t cudnn_handle(Stream& stream);

// These functions capture and launch CUDA graphs.

/// See `Stream::capture` and `Stream::replay`. The stream's device must be current.
std::unique_ptr<Capture> capture_graph(cudaStream_t stream, const std::function<void()>& work);
void launch_graph(cudaStream_t stream, Capture& graph);

}  // namespace sluice::detail::cuda
