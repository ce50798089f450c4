#include "graph/ir/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace sluice::detail {

ValueId Program::add_value(const TensorType& type) {
  values.push_back(type);
  return static_cast<ValueId>(values.size() - 1);
}

Step Program::new_step(OpPtr op, std::vector<ValueRef> inputs, const Step& model) {
  Step step{.op = std::move(op),
            .inputs = std::move(inputs),
            .outputs = {},
            .where = model.where,
            .background = model.background,
            .priority = model.priority};
  for (const TensorType& type : step.op->infer(input_types(step))) step.outputs.push_back(add_value(type));
  return step;
}

void Program::sort_steps(const std::vector<std::size_t>& rank) {
  std::vector<std::size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return rank[index]; });
  std::vector<Step> unsorted = std::exchange(steps, {});
  for (const std::size_t index : order) steps.push_back(std::move(unsorted[index]));
}

TensorType Program::type_of(const ValueRef& ref) const {
  return is_whole(ref) ? values[ref.value] : values[ref.value].with(ref.shape);
}

std::vector<TensorType> Program::input_types(const Step& step) const {
  std::vector<TensorType> types;
  types.reserve(step.inputs.size());
  for (const ValueRef& input : step.inputs) types.push_back(type_of(input));
  return types;
}

Readers::Readers(const Program& program) : starts_(program.values.size() + 1) {
  for (const Step& step : program.steps) {
    for (const ValueRef& input : step.inputs) ++starts_[input.value];
  }
  // Each list is filled from its end.
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  steps_.resize(starts_.back());
  for (std::size_t index = program.steps.size(); index-- > 0;) {
    for (const ValueRef& input : program.steps[index].inputs) steps_[--starts_[input.value]] = index;
  }
}

Dataflow::Dataflow(const Program& program)
    : producer(program.values.size(), kNoStep), readers(program), escapes(program.values.size()) {
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    for (const ValueId output : program.steps[index].outputs) producer[output] = index;
  }
  for (const ValueRef& result : program.results) escapes[result.value] = true;
  for (const External& external : program.externals) {
    if (external.written.has_value()) escapes[external.written->value] = true;
  }
}

std::size_t Dataflow::producer_of(const Program& program, const ValueRef& ref) const {
  const std::size_t index = producer[ref.value];
  return index != kNoStep && program.is_whole(ref) && program.steps[index].outputs[0] == ref.value ? index
                                                                                                   : kNoStep;
}

std::size_t Dataflow::sole_use_producer_of(const Program& program, const ValueRef& ref) const {
  return readers[ref.value].size() == 1 && !escapes[ref.value] ? producer_of(program, ref) : kNoStep;
}

std::string to_string(const Program& program) {
  const auto declared = [&](ValueId value) {
    return fmt::format("%{}: {}", value, to_string(program.values[value]));
  };
  const auto used = [&](const ValueRef& ref) {
    if (ref.view != nullptr)
      return fmt::format("%{} as {} with strides {} from {}", ref.value, to_string(ref.shape),
                         to_string(ref.view->strides), ref.view->offset);
    return program.is_whole(ref) ? fmt::format("%{}", ref.value)
                                 : fmt::format("%{} as {}", ref.value, to_string(ref.shape));
  };
  const auto list = [](const auto& items, const auto& show) {
    std::vector<std::string> shown;
    shown.reserve(items.size());
    for (const auto& item : items) shown.push_back(show(item));
    return fmt::to_string(fmt::join(shown, ", "));
  };

  std::string text;
  for (const External& external : program.externals) {
    constexpr std::array kKinds = {"argument", "captured", "random key"};
    text +=
        fmt::format("{} {}", kKinds.at(static_cast<std::size_t>(external.kind)), declared(external.value));
    text += external.written.has_value() ? fmt::format(", becomes {}\n", used(*external.written)) : "\n";
  }
  for (const Step& step : program.steps) {
    const std::string_view algorithm = step.kernel == nullptr ? "" : step.kernel->algorithm();
    text += fmt::format("{} = {}({}){}{}{}\n", list(step.outputs, declared), to_string(*step.op),
                        list(step.inputs, used), algorithm.empty() ? "" : " by ", algorithm,
                        step.lane == 0 ? "" : fmt::format(" in lane {}", step.lane));
  }
  return text + fmt::format("return {}\n", list(program.results, used));
}

}  // namespace sluice::detail
