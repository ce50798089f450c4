// Imports the operators that pool over regions of interest.
#include "io/mxnet/operator.h"
#include "ops/detection/detection.h"

namespace sluice::detail::mxnet {
namespace {

using Bins = RoiPooling::Bins;

RoiPooling pooling_of(const Node& node, Bins bins) {
  node.expect(node.shape("pooled_size").rank() > 0, "pooled_size", "two sizes");
  const Shape size = node.sizes("pooled_size", bins == Bins::rounded_first ? 1 : 2, 1);
  return {.bins = bins,
          .height = static_cast<int>(size[0]),
          .width = static_cast<int>(size[-1]),
          .scale = static_cast<float>(node.number("spatial_scale"))};
}

/// Any number of channels will do if `channels` is 0.
Operator pooling_regions(const RoiPooling& pooling, std::int64_t channels = 0) {
  require_modest({pooling.height, pooling.width});
  return binary([=](const Array& features, const Array& regions) {
    const std::int64_t given = features.shape()[1] / pooling.maps_down / pooling.maps_across;
    require(channels == 0 || given == channels, "the features {} must have {} channels for each score map",
            features.shape(), channels);
    require_modest({regions.shape()[0], given, pooling.height, pooling.width});
    return roi_pool(features, regions, pooling);
  });
}

Operator roi_align(const Node& node) {
  RoiPooling pooling =
      pooling_of(node, node.flag("aligned", false) ? Bins::sampled_half_pixel : Bins::sampled);
  if (node.integer("sample_ratio", -1) > 0)
    pooling.samples = node.count("sample_ratio", {}, RoiPooling::kMostSamples);
  if (node.flag("position_sensitive", false)) {
    pooling.maps_down = pooling.height;
    pooling.maps_across = pooling.width;
  }
  return pooling_regions(pooling);
}

Operator roi_pooling(const Node& node) {
  RoiPooling pooling = pooling_of(node, Bins::rounded);
  pooling.takes_maximum = true;
  return pooling_regions(pooling);
}

Operator position_sensitive_pooling(const Node& node) {
  RoiPooling pooling = pooling_of(node, Bins::rounded_first);
  pooling.maps_down = node.integer("group_size", 0) == 0 ? pooling.height : node.count("group_size");
  pooling.maps_across = pooling.maps_down;
  return pooling_regions(pooling, node.count("output_dim"));
}

const Registration kRegions{
    {{"_contrib_ROIAlign"}, roi_align},
    {{"ROIPooling"}, roi_pooling},
    {{"_contrib_PSROIPooling"}, position_sensitive_pooling},
};

}  // namespace
}  // namespace sluice::detail::mxnet
