#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/pooling/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/inference_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

template <typename T>
void window_maximum_of(const PoolWindows windows, int64_t channels, int64_t row, const T* image, T* results) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(kTag));
  const IndexRange rows = windows.rows.elements_of(row);
  for (int64_t cell = 0; cell < windows.columns.output; ++cell, results += channels) {
    const IndexRange columns = windows.columns.elements_of(cell);
    for (int64_t channel = 0; channel < channels; channel += kCount) {
      const auto count = static_cast<std::size_t>(channels - channel);
      const auto read = [&](int64_t i, int64_t j) HWY_ATTR {
        const T* from = image + (((i * windows.columns.input) + j) * channels) + channel;
        return channel + kCount <= channels ? hn::LoadU(kTag, from) : hn::LoadN(kTag, from, count);
      };
      auto best = read(rows.begin, columns.begin);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const auto value = read(i, j);
          if constexpr (std::is_same_v<T, float>) {
            best = hn::IfThenElse(hn::Or(value > best, hn::IsNaN(value)), value, best);
          } else {
            best = hn::Max(best, value);
          }
        }
      }
      channel + kCount <= channels ? hn::StoreU(best, kTag, results + channel)
                                   : hn::StoreN(best, kTag, results + channel, count);
    }
  }
}

template <typename T>
void window_sum_of(const PoolWindows windows, int64_t channels, int64_t row, const T* image, float factor,
                   float* results) {
  const IndexRange rows = windows.rows.elements_of(row);
  for (int64_t cell = 0; cell < windows.columns.output; ++cell, results += channels) {
    const IndexRange columns = windows.columns.elements_of(cell);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const int64_t count = channels - channel;
      Vec sum = hn::Zero(Floats());
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j)
          sum += load_as_floats(image + (((i * windows.columns.input) + j) * channels) + channel, count);
      }
      sum *= hn::Set(Floats(), factor);
      count >= kLanes ? hn::StoreU(sum, Floats(), results + channel)
                      : hn::StoreN(sum, Floats(), results + channel, static_cast<std::size_t>(count));
    }
  }
}

}  // namespace

/// Computes one output row of one image. Max pooling propagates NaN.
void pool_row(const InferencePool& op, const KernelCall& call, int64_t image, int64_t row) {
  const PoolWindows& windows = op.pool.windows;
  const Shape& y = op.result.shape;
  const int64_t start = ((image * y[2]) + row) * y[3] * y[1];
  op.x.with_type([&]<typename T>(T /*zero*/) HWY_ATTR {
    const T* pixels = call.input<T>(0) + (image * windows.rows.input * windows.columns.input * y[1]);
    if (op.pool.kind == PoolKind::max)
      return window_maximum_of(windows, y[1], row, pixels, call.output<T>(0) + start);
    const float factor = op.x.scale / static_cast<float>(windows.rows.window * windows.columns.window);
    window_sum_of(windows, y[1], row, pixels, factor, call.output(0) + start);
  });
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

HWY_EXPORT(pool_row);

class PoolKernel final : public Kernel {
 public:
  PoolKernel(InferencePool op, const KernelRequest& /*request*/) : op_(std::move(op)) {
    needs_.input_layouts = needs_.output_layouts = {Layout::channels_last};
  }

  void run(const KernelCall& call) const override {
    const Shape& y = op_.result.shape;
    const PoolWindows& windows = op_.pool.windows;
    parallel_for(y[0] * y[2], grain_for(windows.rows.window * windows.columns.input * y[1]),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t row = begin; row < end; ++row)
                     HWY_DYNAMIC_DISPATCH(pool_row)(op_, call, row / y[2], row % y[2]);
                 });
  }

 private:
  InferencePool op_;
};

const bool inference_registered = register_kernel<InferencePool, PoolKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
