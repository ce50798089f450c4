#include "ops/custom/custom.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <atomic>

#include <chrono>
#include "engine/scheduler/checking.h"
#include "engine/scheduler/parallel.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"
#include "ops/custom/guarded.h"

namespace sluice {
namespace detail {
namespace {

constinit std::atomic<std::uint64_t> next_identity{1};

custom::ArrayTypes public_types(std::span<const TensorType> types) {
  custom::ArrayTypes shown;
  for (const TensorType& type : types) shown.push_back({.shape = type.shape, .dtype = type.dtype});
  return shown;
}

const bool custom_registered =
    register_kernel<Custom, CustomKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace

Traits Custom::traits() const {
  Slots differentiable = 0;
  for (std::size_t i = 0; i < first_auxiliary(); ++i)
    differentiable |= is_floating(outputs[i].dtype) ? slot(i) : 0;
  return {.differentiable_outputs = differentiable};
}

std::vector<TensorType> Custom::infer(std::span<const TensorType> inputs) const {
  const Device device = inputs[0].device;
  require((device.is_gpu() ? definition->cuda : definition->cpu) != nullptr,
          "its inputs are on {}, but its definition has no {} kernel; move them with to_device",
          to_string(device), device.is_gpu() ? "cuda" : "cpu");
  std::vector<TensorType> types;
  for (const auto& [shape, dtype] : outputs)
    types.push_back({.shape = shape, .dtype = dtype, .device = device});
  return types;
}

Saved Custom::saves(Slots /*wanted*/) const {
  if (definition->gradient == nullptr) return {};
  Saved saved{.inputs = definition->saves_inputs ? kAllSlots : 0};
  for (std::size_t i = definition->saves_outputs ? 0 : first_auxiliary(); i < outputs.size(); ++i) {
    saved.outputs |= slot(i);
  }
  return saved;
}

std::vector<Array> Custom::gradient(const Backward& backward) const {
  if (definition->gradient == nullptr) return Op::gradient(backward);
  custom::Backward given{.input_types = public_types(backward.input_types),
                         .inputs = {backward.inputs.begin(), backward.inputs.end()},
                         .outputs = {backward.outputs.begin(), backward.outputs.end()},
                         .gradients = {backward.gradients.begin(), backward.gradients.end()},
                         .wanted = {}};
  const Device device = backward.input_types[0].device;
  for (std::size_t i = 0; i < first_auxiliary(); ++i) {
    if (given.gradients[i].defined() || !is_floating(outputs[i].dtype)) continue;
    given.gradients[i] = zeros(outputs[i].shape, {.dtype = outputs[i].dtype, .device = device});
  }
  for (std::size_t i = 0; i < backward.inputs.size(); ++i) given.wanted.push_back(backward.wants(i));

  const OnDevice where_it_ran(device);
  std::vector<Array> gradients = definition->gradient(given);
  require(gradients.size() == given.inputs.size(), "the gradient rule of {} returned {} arrays for {} inputs",
          name(), gradients.size(), given.inputs.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    require(gradients[i].shape() == given.input_types[i].shape,
            "the gradient rule of {} returned {} for input {}, which is {}", name(), gradients[i].shape(), i,
            given.input_types[i].shape);
  }
  return gradients;
}

CustomKernel::CustomKernel(const Custom& op, const KernelRequest& request)
    : definition_(op.definition), inputs_(public_types(request.inputs)), outputs_(op.outputs) {
  needs_.has_unknown_cost = true;
  if (definition_->workspace != nullptr) needs_.workspace = definition_->workspace(inputs_, request.device);
}

void CustomKernel::run(const KernelCall& call) const {
  const custom::KernelCall shown = public_call(call, nullptr);
  constexpr std::chrono::microseconds kQuick{20};
  const auto start = std::chrono::steady_clock::now();
  is_checking() ? run_checked(*definition_, shown, needs_.workspace) : definition_->cpu(shown);
  is_quick_.store(std::chrono::steady_clock::now() - start < kQuick, std::memory_order_relaxed);
}

custom::KernelCall CustomKernel::public_call(const KernelCall& call, void* stream) const {
  return {.input_types = inputs_,
          .output_types = outputs_,
          .inputs = call.inputs,
          .outputs = call.outputs,
          .workspace = call.workspace,
          .stream = stream};
}

}  // namespace detail

namespace custom {

using detail::require;

void KernelCall::check(const char* role, std::span<const ArrayType> types, std::size_t index, DType dtype) {
  require(index < types.size(), "the kernel asks for {} {}, but there are {}", role, index, types.size());
  if (types[index].dtype == dtype) return;
  throw Error(fmt::format("the kernel takes {} {} as {}, but it is {}", role, index, to_string(dtype),
                          to_string(types[index].dtype)));
}

void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t begin, std::int64_t end)>& body) {
  require(grain >= 1, "parallel_for needs a grain of at least 1, but got {}", grain);
  detail::parallel_for(count, grain, body);
}

Operator::Operator(Definition definition, Where where)
    : definition_(std::make_shared<const Definition>(std::move(definition))),
      identity_(detail::next_identity++) {
  detail::checked_call("custom::Operator", where, [&] {
    const std::string& name = definition_->name;
    require(!name.empty(), "the definition has no name");
    require(definition_->infer != nullptr, "{} has no infer", name);
    require(definition_->cpu != nullptr || definition_->cuda != nullptr,
            "{} has neither a cpu nor a cuda kernel", name);
  });
}

std::vector<Array> Operator::operator()(const std::vector<Array>& inputs, Where where) const {
  // A `Slots` bit set can distinguish at most this many operands.
  constexpr std::size_t kMostOperands = 32;
  return detail::checked_call(definition_->name, where, [&] {
    require(!inputs.empty() && inputs.size() <= kMostOperands, "needs 1 to {} inputs, but got {}",
            kMostOperands, inputs.size());
    // The cast of a concrete weight to float32 must be recorded in the other inputs' graph too.
    const detail::RecordingScope scope(detail::recorder_for(inputs));
    std::vector<Array> operands;
    ArrayTypes types;
    for (const Array& input : inputs) {
      require(input.defined(), "input {} is an undefined Array", operands.size());
      const bool widens = !definition_->takes_16_bits && size_of(input.dtype()) == 2;
      operands.push_back(widens ? astype(input, DType::float32, where) : input);
      types.push_back({.shape = input.shape(), .dtype = operands.back().dtype()});
    }
    ArrayTypes outputs = definition_->infer(types);
    require(outputs.size() > definition_->auxiliary_outputs && outputs.size() <= kMostOperands,
            "infer must return {} to {} types, but returned {}", definition_->auxiliary_outputs + 1,
            kMostOperands, outputs.size());
    return detail::apply_into(
        std::make_shared<const detail::Custom>(definition_, identity_, std::move(outputs)), operands, {},
        where);
  });
}

}  // namespace custom
}  // namespace sluice
