// Runs greedy NMS on either device, a block of boxes at a time. One thread settles a block, and then each
// later box is compared with the block's survivors, in parallel. No matrix of IoUs is stored.
#pragma once

#include <algorithm>

#include "ops/detection/detection.h"
#include "ops/kernel/host_device.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Returns the area that two boxes share. Each is its low corner, followed by its high one.
template <typename T>
SLUICE_HOST_DEVICE T shared_area(const T* a, const T* b) {
  T area = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const T low = a[axis] > b[axis] ? a[axis] : b[axis];
    const T high = a[axis + 2] < b[axis + 2] ? a[axis + 2] : b[axis + 2];
    area *= high > low ? high - low : 0;
  }
  return area;
}

/// Returns the intersection over union (IoU), which is 0 for boxes that share no area or hold a NaN.
template <typename T>
SLUICE_HOST_DEVICE T iou_of(const T* a, const T* b) {
  const T shared = shared_area(a, b);
  const T first = shared_area(a, a);
  const T second = shared_area(b, b);
  return shared > 0 && first > 0 && second > 0 ? shared / (first + second - shared) : 0;
}

/// An item takes `run` consecutive boxes from `first` on, and compares each with the earlier ones of the
/// block.
template <typename T>
struct SuppressBoxes {
  const T* boxes;
  const std::int64_t* classes;
  /// This is `survives`, once the first block has been applied.
  const bool* candidates;
  bool* survives;
  std::int64_t count;
  T threshold;
  bool is_inclusive;
  std::int64_t block_begin = 0;
  std::int64_t block_end = 0;
  std::int64_t first = 0;
  std::int64_t run = 1;
  std::int64_t items_per_image = 1;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t image = item / items_per_image * count;
    const std::int64_t begin = image + first + (item % items_per_image * run);
    for (std::int64_t box = begin; box < begin + run; ++box) {
      bool is_kept = candidates[box];
      for (std::int64_t other = image + block_begin; is_kept && other < image + block_end && other < box;
           ++other) {
        if (!survives[other] || classes[other] != classes[box]) continue;
        const T iou = iou_of(boxes + (4 * other), boxes + (4 * box));
        is_kept = !(is_inclusive ? iou >= threshold : iou > threshold);
      }
      survives[box] = is_kept;
    }
  }
};

template <typename On>
class NmsKernel final : public Kernel {
 public:
  NmsKernel(const Nms& op, const KernelRequest& request)
      : op_(op), shape_(request.inputs[1].shape), is_float64_(request.inputs[0].dtype == DType::float64) {
    needs_.cycles = static_cast<double>(shape_.size()) * static_cast<double>(shape_[1]);
  }

  void run(const KernelCall& call) const override {
    is_float64_ ? run_as<double>(call) : run_as<float>(call);
  }

 private:
  template <typename T>
  void run_as(const KernelCall& call) const {
    constexpr std::int64_t kBlock = 32;
    SuppressBoxes<T> body{
        call.input<T>(0), call.input<std::int64_t>(1),   call.input<bool>(2), call.output<bool>(0),
        shape_[1],        static_cast<T>(op_.threshold), op_.is_inclusive};
    const auto suppress = [&](std::int64_t first, std::int64_t items, std::int64_t run) {
      body.first = first;
      body.run = run;
      body.items_per_image = items;
      if (items > 0) On::each(call, shape_[0] * items, body, run * kBlock);
    };
    for (; body.block_begin < body.count; body.block_begin = body.block_end) {
      body.block_end = std::min(body.block_begin + kBlock, body.count);
      suppress(body.block_begin, 1, body.block_end - body.block_begin);
      suppress(body.block_end, body.count - body.block_end, 1);
      body.candidates = body.survives;
    }
  }

  Nms op_;
  Shape shape_;
  bool is_float64_;
};

}  // namespace sluice::detail
