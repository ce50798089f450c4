// The operators on boxes.
#include <algorithm>
#include <cmath>

#include "tests/ops/reference/indices.h"

namespace sluice::reference {
namespace {

using std::int64_t;

double iou_of(const double* a, const double* b) {
  const auto shared_side = [&](int axis) {
    return std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.0);
  };
  const double shared = shared_side(0) * shared_side(1);
  return shared == 0 ? 0
                     : shared / (((a[2] - a[0]) * (a[3] - a[1])) + ((b[2] - b[0]) * (b[3] - b[1])) - shared);
}

/// Returns the mean weight that a bin's samples give to one pixel of an axis.
double weight_of(int64_t pixel, int64_t size, double low, double high, int64_t bin, int bins,
                 const RoiAlignOptions& options) {
  const double extent = (high - low) * options.spatial_scale;
  const double width = (options.aligned ? extent : std::max(extent, 1.0)) / bins;
  const int samples =
      options.sampling_ratio > 0 ? options.sampling_ratio : static_cast<int>(std::ceil(width));
  const auto last = static_cast<double>(size - 1);
  double weight = 0;
  for (int i = 0; i < samples; ++i) {
    const double place = (low * options.spatial_scale) - (options.aligned ? 0.5 : 0) +
                         (width * (static_cast<double>(bin) + ((i + 0.5) / samples)));
    if (place < -1 || place > last + 1) continue;
    weight +=
        std::max(1 - std::abs(std::clamp(place, 0.0, last) - static_cast<double>(pixel)), 0.0) / samples;
  }
  return weight;
}

}  // namespace

Tensor box_iou(const Tensor& a, const Tensor& b) {
  return generate({a.shape[0], b.shape[0]},
                  [&](const Index& i) { return iou_of(&a.values[4 * i[0]], &b.values[4 * i[1]]); });
}

Tensor nms_mask(const Tensor& boxes, const Tensor& scores, double iou_threshold, const NmsOptions& options) {
  const Tensor order = argsort(scores, {.descending = true});
  const Tensor classes = broadcast_to(options.classes, scores.shape);
  const int64_t count = scores.shape[-1];
  Tensor kept(scores.shape);
  for (int64_t rank = 0; rank < scores.shape.size(); ++rank) {
    const int64_t first = rank / count * count;
    const int64_t box = first + std::llround(order.values[rank]);
    bool is_free = true;
    for (int64_t other = first; other < first + count; ++other) {
      if (kept.values[other] != 0 && classes.values[other] == classes.values[box] &&
          iou_of(&boxes.values[4 * box], &boxes.values[4 * other]) > iou_threshold)
        is_free = false;
    }
    kept.values[box] = is_free ? 1 : 0;
  }
  return kept;
}

Tensor roi_align(const Tensor& features, const Tensor& regions, Size2 size, const RoiAlignOptions& options) {
  const Shape& shape = features.shape;
  return generate({regions.shape[0], shape[1], size.height, size.width}, [&](const Index& bin) {
    const double* region = &regions.values[5 * bin[0]];
    double total = 0;
    for (int64_t y = 0; y < shape[2]; ++y) {
      const double down = weight_of(y, shape[2], region[2], region[4], bin[2], size.height, options);
      for (int64_t x = 0; x < shape[3] && down != 0; ++x) {
        total += at(features, {std::llround(region[0]), bin[1], y, x}) * down *
                 weight_of(x, shape[3], region[1], region[3], bin[3], size.width, options);
      }
    }
    return total;
  });
}

}  // namespace sluice::reference
