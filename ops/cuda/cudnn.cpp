#include "ops/cuda/cudnn.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <string>
#include <utility>

#include "ops/kernel/tuning.h"

namespace sluice::detail::cuda {
namespace {

/// Holds cuDNN's numerical and behaviour notes for the engine of a configuration.
class EngineNotes {
 public:
  explicit EngineNotes(const Descriptor& config) {
    const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t target = engine.native();
    config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&target));
    engine.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &number_);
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

  [[nodiscard]] std::int64_t number() const { return number_; }

  [[nodiscard]] bool suit(const PlanChoice& choice) const {
    return std::ranges::count(choice.refused_engines, number_) == 0 &&
           !(choice.deterministic && has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) &&
           (choice.tensor_cores || !has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) &&
           !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
           !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) && !has(CUDNN_NUMERICAL_NOTE_FFT) &&
           !has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13) && !has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  }

 private:
  static constexpr std::size_t kMostNotes = 32;
  std::int64_t number_ = 0;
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

/// Returns the engine configurations that a heuristic proposes, best first.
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
  // cuDNN requires its first handle to be created before other threads create theirs, and here the first call
  // may come from any thread that plans or submits work.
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
  // cuDNN fills descriptors that the caller created, and may fill fewer than it first announced.
  std::vector<Descriptor> list;
  std::vector<cudnnBackendDescriptor_t> natives(get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  if (natives.empty()) return list;
  for (cudnnBackendDescriptor_t& entry : natives) entry = list.emplace_back(type).native();
  const std::size_t filled =
      get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, natives.size(), static_cast<void*>(natives.data()));
  while (list.size() > filled) list.pop_back();
  return list;
}

Plan::Plan(std::vector<Descriptor> parts, const PlanTarget& target, const PlanChoice& choice)
    : parts_(std::move(parts)) {
  parts_.push_back(make_graph(parts_.back(), target));
  limit_ = std::min(choice.preferred_workspace, choice.largest_workspace);
  if (search(target, choice)) return;
  limit_ = least_refused_;
  if (limit_ <= choice.largest_workspace && search(target, choice)) return;
  check(failure_, "build a plan");
  throw Error(fmt::format("cuDNN has no {}engine for these shapes that needs at most {} MiB of workspace",
                          choice.deterministic ? "deterministic " : "", choice.largest_workspace >> 20U));
}

bool Plan::search(const PlanTarget& target, const PlanChoice& choice) {
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    heuristic_ = mode;
    configs_ = propose(parts_.back(), mode, target);
    if (mode == CUDNN_HEUR_MODE_A && choice.seconds != nullptr && adopt_fastest(target, choice)) return true;
    for (std::size_t index = 0; index < configs_.size(); ++index) {
      if (adopt(index, target, choice)) return true;
    }
  }
  return false;
}

std::string Plan::name_of(std::size_t index) const {
  return fmt::format("{} {}, engine {}", heuristic_ == CUDNN_HEUR_MODE_A ? "proposal" : "fallback", index,
                     EngineNotes(configs_[index]).number());
}

bool Plan::adopt_fastest(const PlanTarget& target, const PlanChoice& choice) {
  constexpr int kMostTimed = 10;
  std::vector<std::string> names;
  for (std::size_t index = 0; index < configs_.size(); ++index) names.push_back(name_of(index));
  int timed = 0;
  const auto seconds = [&](std::size_t index) {
    if (timed < kMostTimed && adopt(index, target, choice)) {
      ++timed;
      try {
        // Workspace is penalised: an engine that needs 256 MiB has its time multiplied by 1.25.
        return choice.seconds(*this) * (1 + (static_cast<double>(workspace_) * 0x1p-30));
      } catch (const Error&) {  // there may have been too little memory for the timing run
        return std::numeric_limits<double>::quiet_NaN();
      }
    }
    return std::numeric_limits<double>::infinity();
  };
  std::string key =
      fmt::format("cuDNN {}; tensor cores {}; {}", cudnnGetVersion(), choice.tensor_cores, choice.key);
  if (limit_ < choice.largest_workspace) key += fmt::format("; workspace up to {}", limit_);
  if (!choice.refused_engines.empty()) key += fmt::format("; not engines {}", choice.refused_engines);
  const std::optional<std::size_t> best = fastest(key, names, seconds);
  return best.has_value() && adopt(*best, target, choice);
}

bool Plan::adopt(std::size_t index, const PlanTarget& target, const PlanChoice& choice) {
  const Descriptor& config = configs_[index];
  const EngineNotes notes(config);
  if (!notes.suit(choice)) return false;

  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  if (target.properties != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.properties);
  if (const cudnnStatus_t status = cudnnBackendFinalize(plan.native()); status != CUDNN_STATUS_SUCCESS) {
    if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) failure_ = status;
    return false;
  }

  std::int64_t bytes = 0;
  plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
  if (std::cmp_greater(bytes, limit_)) {
    least_refused_ = std::min(least_refused_, static_cast<std::size_t>(bytes));
    return false;
  }

  plan_ = std::move(plan);
  workspace_ = static_cast<std::size_t>(bytes);
  uses_tensor_cores_ = notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  engine_ = notes.number();
  name_ = name_of(index);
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
