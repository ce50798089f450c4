// Plans cuDNN's fused attention through its front end, which takes long to compile and so stays in one file.
#pragma once

#include <memory>
#include <string_view>

#include "ops/attention/attention_cuda.h"
#include "ops/cuda/cudnn.h"

namespace cudnn_frontend::graph {
class Graph;
}  // namespace cudnn_frontend::graph

namespace sluice::detail::cuda {

class AttentionPlan {
 public:
  /// Compiles kernels for the current device, which the handle is of, and whose architecture is a number
  /// like 90. Throws `Error` if cuDNN has none.
  AttentionPlan(const AttentionCall& call, cudnnHandle_t handle, int architecture);
  /// Compiles them for an absent H100 with these properties, in JSON. Such a plan cannot run.
  AttentionPlan(const AttentionCall& call, std::string_view properties);

  [[nodiscard]] std::size_t workspace() const;
  void run(cudnnHandle_t handle, const KernelCall& call) const;

 private:
  std::shared_ptr<cudnn_frontend::graph::Graph> graph_;
};

}  // namespace sluice::detail::cuda
