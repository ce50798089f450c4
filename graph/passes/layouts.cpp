#include <algorithm>
#include <unordered_map>

#include "graph/passes/passes.h"
#include "graph/passes/views.h"
#include "ops/core/apply.h"
#include "ops/core/primitives.h"

namespace sluice::detail {

void prepare(Program& program, Step& step, std::size_t workspace_limit) {
  const std::vector<TensorType> inputs = program.input_types(step);
  std::vector<TensorType> outputs;
  for (const ValueId output : step.outputs) outputs.push_back(program.values[output].with(Layout::row_major));
  step.device = running_device(inputs, outputs);
  if (std::ranges::all_of(outputs, [](const TensorType& type) { return type.bytes() == 0; })) return;

  std::vector<std::optional<Region>> views;
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].view == nullptr) continue;
    views.resize(inputs.size());
    views[i] = *step.inputs[i].view;
  }
  step.kernel = checked_call(step.op->name(), step.where, [&] {
    return prepare_kernel(
        *step.op,
        {.inputs = inputs, .outputs = outputs, .device = step.device, .workspace_limit = workspace_limit},
        views);
  });
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (!views[i].has_value()) step.inputs[i].view = nullptr;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    program.values[step.outputs[i]] = stored_as(outputs[i], step.kernel->output_layout(i));
  }
}

namespace {

class LayoutAssignment {
 public:
  LayoutAssignment(Program& program, std::vector<bool> constants)
      : program_(program), views_(program, std::move(constants)) {}

  void run() {
    for (std::size_t position = 0; Step& step : std::exchange(program_.steps, {})) {
      where_ = step.where;
      const bool is_slice = step.op->copied_region(0) != nullptr;
      if (is_slice) views_.read_source(program_, step, position);
      const std::vector<ValueRef> dense = step.inputs;
      const Slots strided = step.op->traits().strided_inputs;
      for (std::size_t i = 0; i < dense.size(); ++i) {
        if (contains(strided, i)) step.inputs[i] = views_.view_of(dense[i], position);
      }
      prepare(program_, step);
      for (std::size_t i = 0; i < dense.size(); ++i) {
        if (step.kernel == nullptr) {
          step.inputs[i] = dense[i];
        } else if (step.inputs[i].view == nullptr) {
          step.inputs[i] = in_layout(dense[i], step.kernel->input_layout(i));
        }
      }
      if (is_slice) views_.add(step);
      ++position;
      if (step.kernel != nullptr) pack_weight(step);
      program_.steps.push_back(std::move(step));
    }
    for (ValueRef& result : program_.results) result = in_layout(result, program_.type_of(result).layout);
    for (External& external : program_.externals) {
      if (external.written.has_value())
        external.written = in_layout(*external.written, program_.values[external.value].layout);
    }
  }

 private:
  void pack_weight(Step& step) {
    const std::vector<OpPtr>& stages = step.kernel->needs().packing;
    for (const OpPtr& stage : stages) {
      if (&stage != stages.data()) step.inputs.push_back(step.inputs[1]);
      Step packing = program_.new_step(stage, {step.inputs[1]}, step);
      prepare(program_, packing);
      step.inputs[1] = program_.whole(packing.outputs[0]);
      program_.steps.push_back(std::move(packing));
    }
  }

  ValueRef in_layout(ValueRef ref, Layout layout) {
    if (!program_.is_whole(ref)) ref.value = converted(program_.whole(ref.value), Layout::row_major);
    ref.value = converted(ref, layout);
    return ref;
  }

  /// Each conversion is made once, and shared.
  ValueId converted(const ValueRef& ref, Layout layout) {
    const TensorType wanted = stored_as(program_.type_of(ref), layout);
    if (wanted == program_.type_of(ref)) return ref.value;
    std::vector<ValueId>& made = conversions_[ref.value];
    const auto found = std::ranges::find(made, wanted, [&](ValueId value) { return program_.values[value]; });
    if (found != made.end()) return *found;
    program_.steps.push_back(copy_step(program_, ref, wanted.layout, where_));
    return made.emplace_back(program_.steps.back().outputs[0]);
  }

  Program& program_;
  StridedViews views_;
  Where where_;
  std::unordered_map<ValueId, std::vector<ValueId>> conversions_;
};

}  // namespace

Step copy_step(Program& program, const ValueRef& source, Layout layout, Where where) {
  Step step{.op = std::make_shared<Copy>(source.shape, layout),
            .inputs = {source},
            .outputs = {program.add_value(program.type_of(source).with(Layout::row_major))},
            .where = where};
  prepare(program, step);
  return step;
}

void assign_layouts(Program& program, std::vector<bool> constants) {
  LayoutAssignment(program, std::move(constants)).run();
}

}  // namespace sluice::detail
