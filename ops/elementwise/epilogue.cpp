#include "ops/elementwise/epilogue.h"

#include <array>

#include "ops/core/checks.h"
#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/fused.h"

namespace sluice::detail {

void Epilogue::describe(Attributes& attributes) const {
  if (bias) attributes.add("bias", static_cast<double>(*bias));
  if (addend) attributes.add("addend", static_cast<double>(*addend));
  if (relu) attributes.add("relu", 1);
}

LibraryEpilogue::LibraryEpilogue(const Epilogue& epilogue, const TensorType& result, bool library_adds_bias)
    : left_(epilogue) {
  if (library_adds_bias) left_.bias.reset();
  const TensorType plain = result.with(Layout::row_major);
  if (left_.addend) copy_ = prepare_kernel(Cast(result.dtype), {{&plain, 1}, {&plain, 1}, result.device});
  if (!left_.bias && !left_.relu) return;
  ExpressionBuilder builder;
  std::vector inputs{result};
  std::vector values{builder.input(0, result.dtype)};
  if (left_.bias) {
    inputs.push_back(result.with(along_axis(result.shape[1], 1, result.shape.rank())));
    values.push_back(builder.input(1, result.dtype));
    values = builder.apply(Binary(BinaryFunction::add), values, result.dtype);
  }
  if (left_.relu) values = builder.apply(Unary(UnaryFunction::relu), values, result.dtype);
  builder.add_result(values[0]);
  rest_ = prepare_kernel(Fused(builder.finish(), plain, 0), {inputs, {&plain, 1}, result.device});
}

void LibraryEpilogue::load_addend(const KernelCall& call) const {
  const void* addend = left_.addend_in(call);
  if (addend != nullptr && addend != call.outputs[0])
    copy_->run({.inputs = {&addend, 1}, .outputs = call.outputs, .stream = call.stream});
}

void LibraryEpilogue::finish(const KernelCall& call) const {
  if (rest_ == nullptr) return;
  const std::array<const void*, 2> inputs{call.outputs[0], left_.bias_in(call)};
  rest_->run({.inputs = std::span(inputs).first(left_.bias ? 2 : 1),
              .outputs = call.outputs,
              .stream = call.stream});
}

}  // namespace sluice::detail
