// Defines the public operators of detectors.
#include <sluice/ops.h>

#include <algorithm>
#include <cmath>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/detection/detection.h"
#include "ops/elementwise/domain.h"
#include "ops/expression/formula.h"

namespace sluice::detail {
namespace {

/// Takes the corners of two boxes. The division is safe for the gradient too.
struct IouOfCorners {
  using In = const Array&;

  Array operator()(In left, In top, In right, In bottom, In other_left, In other_top, In other_right,
                   In other_bottom) const {
    const Array shared = relu(minimum(right, other_right) - maximum(left, other_left)) *
                         relu(minimum(bottom, other_bottom) - maximum(top, other_top));
    const Array both = ((right - left) * (bottom - top)) +
                       ((other_right - other_left) * (other_bottom - other_top)) - shared;
    return shared / where(both <= 0, 1, both);
  }
};

/// Holds the boxes of each image in the order of their scores, as (images, N).
struct RankedBoxes {
  RankedBoxes(const Array& boxes, const Array& scores, const Array& classes, double threshold) {
    require(scores.rank() > 0 && boxes.shape() == joined(scores.shape(), {4}),
            "needs boxes (..., N, 4) and scores (..., N), but got {} and {}", boxes.shape(), scores.shape());
    require(threshold >= 0 && threshold <= 1, "the IoU threshold must be from 0 to 1, but is {}", threshold);
    const Shape rows{axes_of(scores.shape(), 0, scores.rank() - 1).size(), scores.shape()[-1]};
    order = argsort(reshape(scores, rows), {.descending = true});
    Array groups = zeros_like(order);
    if (classes.defined()) {
      require(classes.shape() == scores.shape(), "the classes {} must have the scores' shape {}",
              classes.shape(), scores.shape());
      require_integers(classes, "classes");
      groups = take_along_axis(reshape(classes, rows), order, 1);
    }
    const Array corners =
        take_along_axis(reshape(alias_of(boxes), joined(rows, {4})), expand_dims(order, -1), 1);
    survives = nms({threshold, false}, corners, groups, ones(rows, {DType::boolean, boxes.device()}));
  }

  Array order;
  Array survives;
};

Array indices_kept(const Array& boxes, const Array& scores, const Array& classes, double threshold) {
  require(active_recorder() == nullptr,
          "the size of its result depends on values, so it cannot be part of a graph; use nms_mask");
  require(scores.rank() == 1, "needs scores (N), but got {}; nms_mask takes a batch", scores.shape());
  const RankedBoxes ranked(boxes, scores, classes, threshold);
  return ranked.order(ranked.survives);
}

/// Puts the image's index before each of its boxes.
Array regions_of(const Array& boxes, std::int64_t image) {
  require(boxes.rank() == 2 && boxes.shape()[1] == 4, "needs boxes (count, 4), but got {}", boxes.shape());
  return pad(astype(boxes, promote_types(boxes.dtype(), DType::float32)), {{1, 0}},
             {.value = static_cast<double>(image)});
}

}  // namespace
}  // namespace sluice::detail

namespace sluice {

Array box_iou(const Array& a, const Array& b, Where where) {
  return detail::composed("box_iou", {a, b}, where, [&] {
    detail::require(a.rank() >= 2 && b.rank() >= 2 && a.shape()[-1] == 4 && b.shape()[-1] == 4,
                    "needs boxes (..., N, 4) and (..., M, 4), but got {} and {}", a.shape(), b.shape());
    const std::vector<Array> p = unstack(expand_dims(a, -2), -1);
    const std::vector<Array> q = unstack(expand_dims(b, -3), -1);
    return detail::one_pass("box_iou", detail::IouOfCorners(), p[0], p[1], p[2], p[3], q[0], q[1], q[2],
                            q[3]);
  });
}

Array nms(const Array& boxes, const Array& scores, double iou_threshold, Where where) {
  return detail::composed("nms", {boxes, scores}, where,
                          [&] { return detail::indices_kept(boxes, scores, {}, iou_threshold); });
}

Array batched_nms(const Array& boxes, const Array& scores, const Array& classes, double iou_threshold,
                  Where where) {
  return detail::composed("batched_nms", {boxes, scores, classes}, where,
                          [&] { return detail::indices_kept(boxes, scores, classes, iou_threshold); });
}

Array nms_mask(const Array& boxes, const Array& scores, double iou_threshold, const NmsOptions& options,
               Where where) {
  return detail::composed("nms_mask", {boxes, scores}, where, [&] {
    const auto [order, survives] = detail::RankedBoxes(boxes, scores, options.classes, iou_threshold);
    return reshape(put_along_axis(survives, order, survives, 1), scores.shape());
  });
}

Array roi_align(const Array& features, const Array& regions, Size2 output_size,
                const RoiAlignOptions& options, Where where) {
  return detail::composed("roi_align", {features, regions}, where, [&] {
    using Bins = detail::RoiPooling::Bins;
    const detail::RoiPooling pooling{.bins = options.aligned ? Bins::sampled_half_pixel : Bins::sampled,
                                     .height = output_size.height,
                                     .width = output_size.width,
                                     .scale = options.spatial_scale,
                                     .samples = std::max(options.sampling_ratio, 0)};
    detail::require(pooling.scale > 0 && std::isfinite(pooling.scale),
                    "the spatial scale must be positive, but is {}", pooling.scale);
    const std::int64_t images = features.rank() == 4 ? features.shape()[0] : 0;
    const bool lacks_images = images == 1 && regions.rank() == 2 && regions.shape()[1] == 4;
    const Array rows = lacks_images ? detail::regions_of(regions, 0)
                                    : astype(regions, promote_types(regions.dtype(), DType::float32));
    return detail::composite(
        "roi_align", {features, rows},
        {{"scale", pooling.scale}, {"samples", pooling.samples}, {"aligned", options.aligned}}, [&] {
          Array checked = detail::alias_of(rows);
          if (rows.rank() == 2 && rows.shape()[1] == 5) {
            const detail::Domain batch{
                {.low = 0, .high = static_cast<double>(images - 1), .only_whole = true},
                "image index",
                "in the batch"};
            const std::vector<Array> parts = split_sizes(checked, {1, 4}, 1);
            checked = concatenate({detail::checked_in(batch, "roi_align", parts[0]), parts[1]}, 1);
          }
          return detail::roi_pool(features, checked, pooling);
        });
  });
}

Array roi_align(const Array& features, const std::vector<Array>& boxes, Size2 output_size,
                const RoiAlignOptions& options, Where where) {
  std::vector<Array> operands = boxes;
  operands.push_back(features);
  return detail::composed("roi_align", operands, where, [&] {
    detail::require(features.rank() == 4 && features.shape()[0] == std::ssize(boxes),
                    "the features {} need one array of boxes for each image, but got {}", features.shape(),
                    boxes.size());
    std::vector<Array> regions;
    for (const Array& each : boxes) regions.push_back(detail::regions_of(each, std::ssize(regions)));
    if (regions.empty()) regions.push_back(zeros({0, 5}, {.device = features.device()}));
    return roi_align(features, concatenate(regions), output_size, options);
  });
}

}  // namespace sluice
