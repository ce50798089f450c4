// The public detection operators and the importers' are built on these two. Their shapes are fixed, so they
// can be traced.
#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// (boxes, classes, candidates) -> which candidates survive greedy non-maximum suppression (NMS). The boxes
/// (batch, count, 4) are corners, the best first. The others are int64 and boolean, of shape (batch, count).
struct Nms final : Op {
  Nms(double most_iou, bool also_at_threshold) : threshold(most_iou), is_inclusive(also_at_threshold) {}
  [[nodiscard]] std::string_view name() const override { return "nms"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  /// A survivor suppresses each later box of its class whose IoU with it is over this.
  double threshold;
  /// An IoU that equals the threshold suppresses too.
  bool is_inclusive;
};

/// Applies the operator to boxes of any type, and to classes that are truncated to integers.
Array nms(const Nms& op, const Array& boxes, const Array& classes, const Array& candidates);

/// Says how a region of interest (ROI) is cut into a grid of bins, and how each is pooled.
struct RoiPooling {
  enum class Bins : std::uint8_t {
    /// Mask R-CNN's ROI align: bilinear samples of a region that is at least one pixel wide.
    sampled,
    /// The same, with pixels centred at half-integers, and no least width.
    sampled_half_pixel,
    /// Fast R-CNN's: whole pixels, of a region whose corners are scaled and then rounded.
    rounded,
    /// R-FCN's: whole pixels, of a region whose corners are rounded and then scaled.
    rounded_first,
  };
  /// Limits `samples`, and so the time for each element of the result.
  static constexpr int kMostSamples = 64;

  Bins bins = Bins::sampled;
  /// Takes the maximum, and not the mean. Of bilinear samples, that is ONNX's: the largest weighted pixel.
  bool takes_maximum = false;
  int height = 1;
  int width = 1;
  /// Converts the regions' coordinates to pixels of the feature map.
  double scale = 1;
  /// Counts the samples along each side of a bin. With 0, there is about one for each pixel.
  int samples = 0;
  /// Position-sensitive pooling has a grid of score maps for each output channel. A bin reads the one that
  /// lies at its own place.
  int maps_down = 1;
  int maps_across = 1;
};

/// Pools features (N, C, H, W) over regions (R, 5), each an image's index and the corners x1, y1, x2, y2.
/// Returns (R, C / maps, height, width). An empty bin, or an image that is not in the batch, gives 0. Only
/// the features get a gradient.
Array roi_pool(const Array& features, const Array& regions, const RoiPooling& pooling);

/// (features, regions) -> the bins. The features' channels are ordered by score map first.
struct RoiPool final : Op {
  explicit RoiPool(const RoiPooling& how) : pooling(how) {}
  [[nodiscard]] std::string_view name() const override { return "roi_pool"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(0, 1)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  RoiPooling pooling;
};

/// (features, regions, the bins' gradient) -> the features' gradient.
struct RoiPoolBackward final : Op {
  explicit RoiPoolBackward(const RoiPooling& how) : pooling(how) {}
  [[nodiscard]] std::string_view name() const override { return "roi_pool_backward"; }
  void describe(Attributes& attributes) const override { RoiPool(pooling).describe(attributes); }
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(2)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[0].with(Layout::row_major)};
  }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(1)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  RoiPooling pooling;
};

}  // namespace sluice::detail
