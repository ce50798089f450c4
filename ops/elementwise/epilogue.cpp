#include "ops/elementwise/epilogue.h"

#include <array>

#include "ops/core/checks.h"
#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"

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
  std::vector<Link> links;
  std::vector inputs{result};
  if (left_.bias) {
    links.push_back({.kind = Link::Kind::with_input, .binary = BinaryFunction::add});
    inputs.push_back(result.with(along_axis(result.shape[1], 1, result.shape.rank())));
  }
  if (left_.relu) links.push_back({.unary = UnaryFunction::relu});
  if (!links.empty()) chain_ = prepare_kernel(Chain(links, plain), {inputs, {&plain, 1}, result.device});
}

void LibraryEpilogue::load_addend(const KernelCall& call) const {
  const void* addend = left_.addend_in(call);
  if (addend != nullptr && addend != call.outputs[0])
    copy_->run({.inputs = {&addend, 1}, .outputs = call.outputs, .stream = call.stream});
}

void LibraryEpilogue::finish(const KernelCall& call) const {
  if (chain_ == nullptr) return;
  const std::array<const void*, 2> inputs{call.outputs[0], left_.bias_in(call)};
  chain_->run({.inputs = std::span(inputs).first(left_.bias ? 2 : 1),
               .outputs = call.outputs,
               .stream = call.stream});
}

}  // namespace sluice::detail
