// Wraps cuDNN's backend API: its descriptors, and execution plans chosen by heuristics or by autotuning.
#pragma once

#include <cudnn_graph.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include <mutex>
#include "ops/cuda/status.h"

namespace sluice::detail::cuda {

using CudnnHandle = Owned<cudnnHandle_t, cudnnDestroy>;
/// Creates a cuDNN handle for the current device.
CudnnHandle make_cudnn_handle();

/// Kernels are created on any thread, so they cannot plan with the cuDNN handle of an engine stream.
struct Planner {
  std::mutex mutex;
  CudnnHandle handle = make_cudnn_handle();
};

class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;
  using AttributeType = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  void set(Attribute name, AttributeType type, std::size_t count, const void* values);
  template <typename T>
  void set(Attribute name, AttributeType type, const T& value) {
    set(name, type, 1, static_cast<const void*>(&value));
  }
  void set(Attribute name, std::initializer_list<std::int64_t> values);
  void set(Attribute name, const Descriptor& value);
  void finalize();

  /// Reads up to `capacity` values, and returns how many there were.
  std::size_t get(Attribute name, AttributeType type, std::size_t capacity, void* values) const;
  /// Reads an attribute that is a list of descriptors of `type`.
  [[nodiscard]] std::vector<Descriptor> get(Attribute name, cudnnBackendDescriptorType_t type) const;

  [[nodiscard]] cudnnBackendDescriptor_t native() const { return descriptor_.get(); }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> descriptor_;
};

/// Identifies the GPU that a plan is for. A GPU that is present is given by a handle, which must outlive the
/// plan. Otherwise it is given by its device properties, and plans can be built but not run.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;
};

class Plan;

/// Specifies which cuDNN engines are acceptable. No engine may narrow its operands beyond TF32, accumulate in
/// less than float32, use FFTs or large Winograd tiles, or compile anything at run time.
struct PlanChoice {
  bool deterministic = true;
  bool tensor_cores = true;
  std::size_t largest_workspace = 0;
  /// If no engine's workspace fits this size, the engine with the smallest workspace is chosen.
  std::size_t preferred_workspace = SIZE_MAX;
  std::vector<std::int64_t> refused_engines{};
  /// If this timer is set, the fastest of the first few engines is chosen. The timer may throw `Error`.
  std::function<double(const Plan&)> seconds{};
  /// Identifies the operation and the GPU in the autotuning cache.
  std::string key{};
};

/// Holds the execution plan of one cuDNN operation, ready to run.
class Plan {
 public:
  /// `parts` are finalized descriptors, and the last of them is the operation.
  ///
  /// Tries engines in the order of cuDNN's heuristics, then of its fallback list. Throws if none suits.
  Plan(std::vector<Descriptor> parts, const PlanTarget& target, const PlanChoice& choice);

  [[nodiscard]] std::size_t workspace() const { return workspace_; }
  [[nodiscard]] bool uses_tensor_cores() const { return uses_tensor_cores_; }
  [[nodiscard]] std::int64_t engine() const { return engine_; }
  /// Returns a name that distinguishes this plan from the other plans for its operation.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Queues the operation on the handle's stream. The tensor with `ids[i]` is at `addresses[i]`.
  void run(cudnnHandle_t handle, std::span<const std::int64_t> ids, std::span<const void* const> addresses,
           void* workspace) const;

 private:
  bool search(const PlanTarget& target, const PlanChoice& choice);
  /// Adopts `configs_[index]` if it suits. Sets `failure_` if its engine is broken, not just unsuited.
  bool adopt(std::size_t index, const PlanTarget& target, const PlanChoice& choice);
  bool adopt_fastest(const PlanTarget& target, const PlanChoice& choice);
  [[nodiscard]] std::string name_of(std::size_t index) const;

  /// Keeps alive the descriptors that the plan was built from, because cuDNN does not promise to copy them.
  std::vector<Descriptor> parts_;
  std::vector<Descriptor> configs_;
  cudnnBackendHeurMode_t heuristic_ = CUDNN_HEUR_MODE_A;
  /// These are the largest workspace that the current search allows, and the smallest that it has refused.
  std::size_t limit_ = 0;
  std::size_t least_refused_ = SIZE_MAX;
  /// An engine's failure is reported only if no other engine is acceptable.
  cudnnStatus_t failure_ = CUDNN_STATUS_SUCCESS;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::size_t workspace_ = 0;
  bool uses_tensor_cores_ = false;
  std::int64_t engine_ = 0;
  std::string name_;
};

}  // namespace sluice::detail::cuda
