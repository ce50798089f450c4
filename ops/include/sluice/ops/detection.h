// These operators serve object detectors, and follow torchvision's. A box is its corners x1, y1, x2, y2, with
// x1 ≤ x2 and y1 ≤ y2.
#pragma once

#include <sluice/array.h>
#include <sluice/ops/sizes.h>

#include <vector>

namespace sluice {

/// Returns the intersection over union (IoU) of each of the boxes `a` (..., N, 4) with each of the boxes `b`
/// (..., M, 4), as (..., N, M). The leading axes are broadcast. Two boxes that have no area give 0.
Array box_iou(const Array& a, const Array& b, Where where = Where::current());

/// Runs greedy non-maximum suppression (NMS) on boxes (N, 4) with scores (N): a box is dropped if its IoU
/// with a better one that is kept exceeds `iou_threshold`. Returns the int64 indices of the boxes that are
/// kept, the best first. Of equal scores, the earlier box is the better. The result's size depends on the
/// values, so this waits, and is an error in a graph.
Array nms(const Array& boxes, const Array& scores, double iou_threshold, Where where = Where::current());
/// Works like `nms`, but a box suppresses only those of its own class. The `classes` (N) are integers.
Array batched_nms(const Array& boxes, const Array& scores, const Array& classes, double iou_threshold,
                  Where where = Where::current());

struct NmsOptions {
  /// If these integers are defined, they have the scores' shape, and a box suppresses only its own class.
  Array classes{};
};

/// Returns booleans (..., N) that mark which of the boxes (..., N, 4) `nms` would keep, given their scores
/// (..., N). Each index of the leading axes is an image of its own. This does not wait, and can be compiled.
Array nms_mask(const Array& boxes, const Array& scores, double iou_threshold, const NmsOptions& options = {},
               Where where = Where::current());

struct RoiAlignOptions {
  /// Converts the boxes' coordinates to pixels of the features, and so is 1.0 / 16 for a stride of 16.
  double spatial_scale = 1;
  /// Counts the samples along each side of a bin, up to 64. Unless it is positive, there is about one sample
  /// for each pixel.
  int sampling_ratio = 0;
  /// Puts the centres of pixels at half-integers, as Detectron2 does. Otherwise they are at integers, and a
  /// box counts as at least one pixel wide.
  bool aligned = false;
};

/// Cuts each region of interest (ROI) of `features` (N, C, H, W) into `output_size` bins, and averages
/// bilinear samples in each. A row of `regions` (R, 5) is the index of an image followed by a box; for a
/// single image, boxes (R, 4) will do. Returns (R, C, height, width). Only the features get a gradient. An
/// index that is not in the batch fails the operator, and the next wait throws an error that names it.
Array roi_align(const Array& features, const Array& regions, Size2 output_size,
                const RoiAlignOptions& options = {}, Where where = Where::current());
/// Works like the function above, but takes one array of boxes (count, 4) for each image.
Array roi_align(const Array& features, const std::vector<Array>& boxes, Size2 output_size,
                const RoiAlignOptions& options = {}, Where where = Where::current());

}  // namespace sluice
