#include "ops/cuda/cudnn.h"

#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string>
#include <utility>

namespace sluice::detail::cuda {
namespace {

/// What cuDNN says about the engine of a configuration.
class EngineNotes {
 public:
  explicit EngineNotes(const Descriptor& config) {
    const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t target = engine.native();
    config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&target));
    numerical_.resize(engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 numerical_.size(), numerical_.data()));
    behavior_.resize(engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behavior_.size(),
                                behavior_.data()));
  }

  [[nodiscard]] bool has(cudnnBackendNumericalNote_t note) const {
    return std::ranges::count(numerical_, note) > 0;
  }
  [[nodiscard]] bool has(cudnnBackendBehaviorNote_t note) const {
    return std::ranges::count(behavior_, note) > 0;
  }

  [[nodiscard]] bool acceptable() const {
    return !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
           !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
           !has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  }

 private:
  static constexpr std::size_t kMostNotes = 32;
  std::vector<cudnnBackendNumericalNote_t> numerical_ = decltype(numerical_)(kMostNotes);
  std::vector<cudnnBackendBehaviorNote_t> behavior_ = decltype(behavior_)(kMostNotes);
};

Descriptor make_graph(const Descriptor& operation, const PlanTarget& target) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  graph.finalize();
  return graph;
}

/// The engine configurations that a heuristic proposes, best first.
std::vector<Descriptor> propose(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                const PlanTarget& target) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (target.properties != nullptr) heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.properties);
  const cudnnStatus_t status = cudnnBackendFinalize(heuristic.native());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
  check(status, "rank its engines");
  return heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

}  // namespace

CudnnHandle make_cudnn_handle() {
  // cuDNN asks that its first handle be made before threads make theirs, and here the first may
  // come from any thread that plans or submits.
  static constinit std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  return CudnnHandle(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor), "create a descriptor");
  descriptor_.reset(descriptor);
}

void Descriptor::set(Attribute name, AttributeType type, std::size_t count, const void* values) {
  check(cudnnBackendSetAttribute(native(), name, type, static_cast<std::int64_t>(count), values),
        "set an attribute");
}

void Descriptor::set(Attribute name, std::initializer_list<std::int64_t> values) {
  set(name, CUDNN_TYPE_INT64, values.size(), values.begin());
}

void Descriptor::set(Attribute name, const Descriptor& value) {
  set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.native());
}

void Descriptor::finalize() { check(cudnnBackendFinalize(native()), "accept a descriptor"); }

std::size_t Descriptor::get(Attribute name, AttributeType type, std::size_t capacity, void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(native(), name, type, static_cast<std::int64_t>(capacity), &count, values),
        "read an attribute");
  return static_cast<std::size_t>(count);
}

std::vector<Descriptor> Descriptor::get(Attribute name, cudnnBackendDescriptorType_t type) const {
  // cuDNN fills descriptors that the caller made, and may fill fewer than it first announced.
  std::vector<Descriptor> list;
  std::vector<cudnnBackendDescriptor_t> natives(get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  if (natives.empty()) return list;
  for (cudnnBackendDescriptor_t& entry : natives) entry = list.emplace_back(type).native();
  const std::size_t filled =
      get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, natives.size(), static_cast<void*>(natives.data()));
  while (list.size() > filled) list.pop_back();
  return list;
}

Plan::Plan(std::vector<Descriptor> parts, const PlanTarget& target, std::size_t workspace_limit)
    : parts_(std::move(parts)) {
  parts_.push_back(make_graph(parts_.back(), target));
  // One engine's failure matters only if no other will do.
  cudnnStatus_t failure = CUDNN_STATUS_SUCCESS;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& config : propose(parts_.back(), mode, target)) {
      if (adopt(std::move(config), target, workspace_limit, failure)) return;
    }
  }
  check(failure, "build a plan");
  throw Error("cuDNN has no deterministic engine for these shapes that needs at most " +
              std::to_string(workspace_limit >> 20U) + " MiB of workspace");
}

bool Plan::adopt(Descriptor config, const PlanTarget& target, std::size_t workspace_limit,
                 cudnnStatus_t& failure) {
  const EngineNotes notes(config);
  if (!notes.acceptable()) return false;

  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  if (target.properties != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.properties);
  if (const cudnnStatus_t status = cudnnBackendFinalize(plan.native()); status != CUDNN_STATUS_SUCCESS) {
    if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) failure = status;
    return false;
  }

  std::int64_t bytes = 0;
  plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
  if (std::cmp_greater(bytes, workspace_limit)) return false;

  parts_.push_back(std::move(config));
  plan_ = std::move(plan);
  workspace_ = static_cast<std::size_t>(bytes);
  uses_tensor_cores_ = notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  return true;
}

void Plan::run(cudnnHandle_t handle, std::span<const std::int64_t> ids,
               std::span<const void* const> addresses, void* workspace) const {
  Descriptor operands(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  operands.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.size(), ids.data());
  operands.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(),
               static_cast<const void*>(addresses.data()));
  operands.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  operands.finalize();
  check(cudnnBackendExecute(handle, plan_.native(), operands.native()), "run a plan");
}

}  // namespace sluice::detail::cuda
