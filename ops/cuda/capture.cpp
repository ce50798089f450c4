// A graph is replayed only over the addresses that it was captured with, so a step whose arena moves is
// captured again. NCCL's collectives are not captured: each is one launch for a whole bucket anyway, and NCCL
// cannot be shut down while a graph holds one.
#include <atomic>
#include <cstdio>
#include <optional>

#include "ops/cuda/device_scope.h"
#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"

namespace sluice::detail::cuda {
namespace {

struct CudaGraph final : Capture {
  CudaGraph() { check(cudaGetDevice(&device), "identify a GPU"); }
  // The scope keeps the runtime from initialising device 0 on a thread that has no current device.
  ~CudaGraph() override {
    try {
      const DeviceScope scope(device);
      executable.reset();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device, or the exit
    }
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  int device = 0;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
};

void warn_once(const std::string& reason) {
  static constinit std::atomic<bool> warned{false};
  if (warned.exchange(true)) return;
  const std::string line =
      "sluice: some work cannot be replayed as a CUDA graph, and will be slower: " + reason + "\n";
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace

std::unique_ptr<Capture> capture_graph(cudaStream_t stream, const std::function<void()>& work) {
  auto captured = std::make_unique<CudaGraph>();
  // In this capture mode, other threads may go on allocating and planning.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "start a capture");
  // Whatever is thrown, the capture must end, or the stream would never run anything again. If the capture
  // did not cause the error, the ordinary launches that follow will throw it again.
  std::optional<std::string> trouble;
  try {
    work();
  } catch (const std::exception& error) {
    trouble = error.what();
  } catch (...) {
    trouble = "a kernel threw an unknown exception";
  }
  cudaGraph_t graph = nullptr;
  cudaError_t status = cudaStreamEndCapture(stream, &graph);
  const Owned<cudaGraph_t, cudaGraphDestroy> description(graph);
  cudaGraphExec_t executable = nullptr;
  if (status == cudaSuccess && !trouble.has_value()) {
    status = cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority);
  }
  if (status != cudaSuccess || trouble.has_value()) {
    forget_failure();
    warn_once(trouble.value_or(cudaGetErrorString(status)));
    return nullptr;
  }
  captured->executable.reset(executable);
  return captured;
}

void launch_graph(cudaStream_t stream, Capture& graph) {
  check(cudaGraphLaunch(static_cast<CudaGraph&>(graph).executable.get(), stream), "replay a graph");
}

}  // namespace sluice::detail::cuda
