#include "ops/core/primitives.h"

#include <algorithm>

#include "engine/gpu/stream.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::detail {

std::vector<TensorType> Reshape::infer(std::span<const TensorType> inputs) const {
  const Shape& from = inputs[0].shape;
  Shape result = shape;
  require(std::ranges::count(shape, -1) <= 1, "only one size of {} may be -1", shape);
  const auto unknown = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (unknown < shape.rank()) result[unknown] = 1;
  check_shape(result);
  if (unknown < shape.rank()) {
    require(result.size() > 0, "the -1 in {} could be any size", shape);
    result[unknown] = from.size() / result.size();
  }
  require(result.size() == from.size(), "the {} elements of {} do not fill {}", from.size(), from, shape);
  return {inputs[0].with(result)};
}

std::vector<Array> Reshape::gradient(const Backward& backward) const {
  return {apply(Reshape(backward.input_types[0].shape), {backward.gradient()})};
}

void Copy::describe(Attributes& attributes) const { attributes.add("layout", static_cast<double>(layout)); }

std::vector<TensorType> Copy::infer(std::span<const TensorType> inputs) const {
  require(broadcasts_to(inputs[0].shape, shape), "{} does not broadcast to {}", inputs[0].shape, shape);
  return {inputs[0].with(shape)};
}

std::vector<TensorType> Transfer::infer(std::span<const TensorType> inputs) const {
  if (device.is_gpu()) gpu_backend(device);
  return {{.shape = inputs[0].shape, .dtype = inputs[0].dtype, .device = device}};
}

std::vector<Array> Transfer::gradient(const Backward& backward) const {
  return {apply(Transfer(backward.input_types[0].device), {backward.gradient()})};
}

std::vector<TensorType> Cast::infer(std::span<const TensorType> inputs) const {
  return {{.shape = inputs[0].shape, .dtype = dtype, .device = inputs[0].device}};
}

}  // namespace sluice::detail
