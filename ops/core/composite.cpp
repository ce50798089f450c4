#include "ops/core/composite.h"

#include <algorithm>

#include "ops/core/call_settings.h"
#include "ops/core/tape.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

void Composite::describe(Attributes& attributes) const {
  for (const auto& [option, value] : options) {
    if (const auto* number = std::get_if<double>(&value)) {
      attributes.add(option, *number);
      continue;
    }
    for (const std::int64_t item : std::get<Shape>(value)) attributes.add(option, static_cast<double>(item));
  }
}

std::vector<TensorType> Composite::infer(std::span<const TensorType> /*inputs*/) const {
  throw Error("it has no type rule of its own");
}

std::vector<Array> composite_of_several(std::string_view function, std::span<const Array> operands,
                                        CallOptions options, const Decomposition& decompose) {
  if (!records_composites()) return decompose();
  auto op = std::make_shared<Composite>(function, options);
  std::vector<Array> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].defined()) inputs.push_back(operands[i]);
    op->absent |= operands[i].defined() ? 0 : slot(i);
  }
  return active_recorder()->record_composite(op, inputs, false, decompose);
}

Array composite(const std::shared_ptr<const Composite>& op, std::initializer_list<Array> operands,
                const std::function<Array()>& decompose) {
  const std::span inputs(operands.begin(), operands.size());
  std::vector<TensorType> types;
  for (const Array& input : inputs) types.push_back(type_of(input));
  const Device device = types[0].device;
  const bool runs_whole = !call_settings().changes_operands() &&
                          std::ranges::none_of(inputs, carries_gradient) &&
                          std::ranges::count(types, device, &TensorType::device) == std::ssize(types) &&
                          find_kernel(*op, {.inputs = types, .outputs = {}, .device = device}).has_value();
  if (Recorder* recorder = active_recorder(); recorder != nullptr && (runs_whole || records_composites()))
    return recorder->record_composite(op, inputs, runs_whole, [&] { return std::vector{decompose()}; })[0];
  return runs_whole ? apply_into(op, inputs, {}, Where::current())[0] : decompose();
}

}  // namespace sluice::detail
