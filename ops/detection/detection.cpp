#include "ops/detection/detection.h"

#include <sluice/ops/arrangement.h>
#include <sluice/ops/movement.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::detail {

void Nms::describe(Attributes& attributes) const {
  attributes.add("threshold", threshold);
  if (is_inclusive) attributes.add("inclusive", 1);
}

std::vector<TensorType> Nms::infer(std::span<const TensorType> inputs) const {
  require(inputs[1].shape.rank() == 2 && inputs[0].shape == joined(inputs[1].shape, {4}) &&
              inputs[2].shape == inputs[1].shape,
          "the boxes {} do not fit the classes {} and the candidates {}", inputs[0].shape, inputs[1].shape,
          inputs[2].shape);
  return {inputs[2].with(Layout::row_major)};
}

Array nms(const Nms& op, const Array& boxes, const Array& classes, const Array& candidates) {
  return apply(op, {astype(boxes, promote_types(boxes.dtype(), DType::float32)),
                    astype(classes, DType::int64), astype(candidates, DType::boolean)});
}

void RoiPool::describe(Attributes& attributes) const {
  attributes.add("bins", static_cast<int>(pooling.bins));
  if (pooling.takes_maximum) attributes.add("maximum", 1);
  attributes.add("height", pooling.height);
  attributes.add("width", pooling.width);
  attributes.add("scale", pooling.scale);
  attributes.add("samples", pooling.samples);
  attributes.add("maps_down", pooling.maps_down);
  attributes.add("maps_across", pooling.maps_across);
}

std::vector<TensorType> RoiPool::infer(std::span<const TensorType> inputs) const {
  const std::int64_t channels = inputs[0].shape[1] / pooling.maps_down / pooling.maps_across;
  return {inputs[0].with(Shape{inputs[1].shape[0], channels, pooling.height, pooling.width})};
}

std::vector<Array> RoiPool::gradient(const Backward& backward) const {
  return {apply(RoiPoolBackward(pooling), {backward.inputs[0], backward.inputs[1], backward.gradient()}), {}};
}

std::vector<Array> RoiPoolBackward::gradient(const Backward& backward) const {
  require(!pooling.takes_maximum, "pooling by the maximum has no second derivative");
  return {Array(), Array(), apply(RoiPool(pooling), {backward.gradient(), backward.inputs[1]})};
}

Array roi_pool(const Array& features, const Array& regions, const RoiPooling& pooling) {
  const Shape shape = features.shape();
  require(shape.rank() == 4 && shape[2] > 0 && shape[3] > 0 && regions.rank() == 2 && regions.shape()[1] == 5,
          "needs features (N, C, H, W) and regions (R, 5), but got {} and {}", shape, regions.shape());
  require(pooling.height > 0 && pooling.width > 0, "needs at least one bin, but got {} by {}", pooling.height,
          pooling.width);
  require(pooling.samples >= 0 && pooling.samples <= RoiPooling::kMostSamples,
          "takes up to {} samples along a bin, but got {}", RoiPooling::kMostSamples, pooling.samples);
  const std::int64_t maps = std::int64_t{pooling.maps_down} * pooling.maps_across;
  require(shape[1] % maps == 0, "the channels of {} do not divide into {} score maps", shape, maps);
  // Coordinates need more than 16 bits.
  const DType dtype = promote_types(require_floats({features}), DType::float32);
  Array x = astype(features, dtype);
  if (maps > 1)
    x = reshape(swapaxes(reshape(x, {shape[0], shape[1] / maps, maps, shape[2] * shape[3]}), 1, 2), shape);
  return astype(apply(RoiPool(pooling), {x, astype(regions, dtype)}), features.dtype());
}

}  // namespace sluice::detail
