#include "ops/cuda/finish.h"

#include <array>

#include "ops/elementwise/elementwise.h"

namespace sluice::detail::cuda {

Finish::Finish(const TensorType& result, const std::optional<Shape>& bias, bool relu)
    : has_bias_(bias.has_value()) {
  std::vector<Link> links;
  std::vector inputs{result};
  if (bias.has_value()) {
    links.push_back({.kind = Link::Kind::with_input, .binary = BinaryFunction::add});
    inputs.push_back(result.with(*bias));
  }
  if (relu) links.push_back({.unary = UnaryFunction::relu});
  const TensorType plain = result.with(Layout::row_major);
  if (!links.empty()) kernel_ = prepare_kernel(Chain(links, plain), {inputs, {&plain, 1}, result.device});
}

void Finish::run(const KernelCall& call, const void* bias) const {
  if (kernel_ == nullptr) return;
  const std::array<const void*, 2> inputs{call.outputs[0], bias};
  kernel_->run(
      {.inputs = std::span(inputs).first(has_bias_ ? 2 : 1), .outputs = call.outputs, .stream = call.stream});
}

}  // namespace sluice::detail::cuda
