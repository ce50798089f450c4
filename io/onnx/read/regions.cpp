// Imports the operators that pool over regions of interest.
#include "io/onnx/read/operators.h"
#include "ops/detection/detection.h"

namespace sluice::detail::onnx {
namespace {

using Bins = RoiPooling::Bins;

RoiPooling alignment_of(const NodeView& node) {
  constexpr std::string_view kMode = "coordinate_transformation_mode";
  const bool is_half_pixel = node.choice(kMode, {"half_pixel", "output_half_pixel"}) == "half_pixel" &&
                             (node.opset() >= 16 || node.has(kMode));
  return {.bins = is_half_pixel ? Bins::sampled_half_pixel : Bins::sampled,
          .takes_maximum = node.choice("mode", {"avg", "max"}) == "max",
          .height = node.integer("output_height", 1),
          .width = node.integer("output_width", 1),
          .scale = node.get<float>("spatial_scale", 1.0F),
          .samples = node.integer("sampling_ratio", 0)};
}

Array aligned(const Call& x) {
  require(x[0].rank() == 4 && x[2].rank() == 1 && x[1].shape() == Shape{x[2].size(), 4},
          "the input {}, the regions {} and their images {} do not fit", x[0].shape(), x[1].shape(),
          x[2].shape());
  const Array corners = to_compute_dtype(x[1]);
  // The lookup fails for an image that is not in the batch.
  const Array images = expand_dims(arange(x[0].shape()[0], {corners.dtype(), corners.device()}), 1);
  return roi_pool(x[0], concatenate({embedding(x[2], images), corners}, 1), alignment_of(x));
}

Array max_pooled_regions(const Call& x) {
  const std::vector<int> size = narrowed(x.get<Integers>("pooled_shape"));
  require(size.size() == 2, "its pooled_shape must have 2 sizes, but has {}", size.size());
  return roi_pool(x[0], x[1],
                  {.bins = Bins::rounded,
                   .takes_maximum = true,
                   .height = size[0],
                   .width = size[1],
                   .scale = x.get<float>("spatial_scale", 1.0F)});
}

}  // namespace

void add_regions(Operators& table) {
  table["RoiAlign"] = {.run = single(aligned), .inputs = 3, .check = alignment_of, .creates = true};
  table["MaxRoiPool"] = {.run = single(max_pooled_regions), .inputs = 2, .creates = true};
}

}  // namespace sluice::detail::onnx
