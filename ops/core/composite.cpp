#include "ops/core/composite.h"

#include "ops/core/call_settings.h"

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
  return active_recorder()->record_composite(op, inputs, decompose);
}

bool may_use_cpu_operator(const Array& x) {
  return !records_composites() && !(call_settings().moves_operands ? default_device() : x.device()).is_gpu();
}

}  // namespace sluice::detail
