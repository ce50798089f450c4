#include <algorithm>

#include "ops/convolution/convolution.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/depthwise_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

/// Adds one image's contribution to the weight gradient `sums`, which is (taps, channels), for `channels`
/// adjacent channels whose pixels are `gap` floats apart.
void add_taps(const Convolution& op, const float* x, const float* dy, int64_t gap, int64_t channels,
              float* sums) {
  constexpr hn::ScalableTag<float> kFloats;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
  const auto [stride, padding, dilation, groups] = op.options;
  const int64_t height = op.shapes.x[2];
  const int64_t width = op.shapes.x[3];
  const int64_t rows = op.shapes.y[2];
  const int64_t columns = op.shapes.y[3];
  const int64_t window = op.shapes.weight[3];
  for (int64_t tap = 0; tap < op.shapes.weight[2] * window; ++tap) {
    const int64_t top = (tap / window * dilation.height) - padding.height;
    const int64_t left = (tap % window * dilation.width) - padding.width;
    // Find the range of output columns for which this tap falls inside the image.
    const int64_t first = hwy::DivCeil(std::max<int64_t>(-left, 0), stride.width);
    const int64_t end = std::min(columns, hwy::DivCeil(std::max<int64_t>(width - left, 0), stride.width));
    for (int64_t lane = 0; lane < channels; lane += kLanes) {
      const auto count = static_cast<std::size_t>(std::min(kLanes, channels - lane));
      const auto load = [&](const float* from, int64_t pixel) HWY_ATTR {
        from += (pixel * gap) + lane;
        return count == kLanes ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
      };
      auto total = hn::Zero(kFloats);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t seen = top + (row * stride.height);
        if (seen < 0 || seen >= height) continue;
        auto of_row = hn::Zero(kFloats);  // A separate accumulator lets the CPU overlap rows.
        for (int64_t column = first; column < end; ++column) {
          of_row = hn::MulAdd(load(x, (seen * width) + left + (column * stride.width)),
                              load(dy, (row * columns) + column), of_row);
        }
        total += of_row;
      }
      float* to = sums + (tap * channels) + lane;
      hn::StoreN(hn::LoadN(kFloats, to, count) + total, kFloats, to, count);
    }
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

using std::int64_t;

HWY_EXPORT(add_taps);

/// Each task reduces a few channels over the whole batch, so the sums do not depend on the thread count.
class DepthwiseGradient final : public Kernel {
 public:
  DepthwiseGradient(Convolution op, const KernelRequest& request)
      : op_(std::move(op)), taps_(op_.shapes.weight[2] * op_.shapes.weight[3]) {
    const Layout given = request.inputs[0].layout;
    const Layout layout = given == Layout::row_major ? Layout::channels_last : given;
    needs_.input_layouts = {layout, layout};
    block_ = channel_geometry(request.inputs[0].with(layout)).block;
    sums_ = Scratch::floats(needs_.workspace, op_.shapes.weight.size());
  }

  void run(const KernelCall& call) const override {
    const int64_t width = std::min<int64_t>(block_, 16);
    parallel_for(divide_up(op_.shapes.x[1], width), 1, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * width; first < end * width; first += width)
        sum_channels(call, first, std::min(width, op_.shapes.x[1] - first));
    });
  }

 private:
  void sum_channels(const KernelCall& call, int64_t first, int64_t count) const {
    float* sums = sums_.in(call.workspace) + (first * taps_);
    std::fill_n(sums, count * taps_, 0.0F);
    for (int64_t image = 0; image < op_.shapes.x[0]; ++image) {
      const auto start = [&](const Shape& shape) {
        return (((image * shape[1]) + (first / block_ * block_)) * shape[2] * shape[3]) + (first % block_);
      };
      HWY_DYNAMIC_DISPATCH(add_taps)(op_, call.input(0) + start(op_.shapes.x),
                                     call.input(1) + start(op_.shapes.y), block_, count, sums);
    }
    for (int64_t i = 0; i < count * taps_; ++i)
      call.output(0)[(first * taps_) + i] = sums[(i % taps_ * count) + (i / taps_)];
  }

  Convolution op_;
  int64_t taps_;
  int64_t block_;
  Scratch sums_;
};

bool takes_depthwise(const Op& call, const KernelRequest& request) {
  const auto& op = static_cast<const Convolution&>(call);
  const Shape& weight = op.shapes.weight;
  return op.pass == ConvPass::backward_weight && op.options.groups > 1 && weight[0] == op.options.groups &&
         weight[1] == 1 && (weight[3] > 3 || op.options.dilation != 1) &&
         !is_float64_or_integral(op, request);
}

const bool depthwise_registered = register_kernel<Convolution, DepthwiseGradient>(
    Device::Kind::cpu, {.accepts = takes_depthwise, .algorithm = "depthwise"});

}  // namespace
}  // namespace sluice::detail
#endif
