#include <atomic>
#include <cstring>
#include <numeric>

#include "ops/cpu/runs.h"
#include "ops/kernel/half.h"
#include "ops/kernel/kernel.h"
#include "ops/quantization/quantization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantization/quantization_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE void encode(Vec x, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(x, Floats(), to);
  } else {
    constexpr hn::Rebind<T, Floats> kBytes;
    hn::StoreU(hn::DemoteTo(kBytes, hn::NearestInt(x)), kBytes, to);  // Both conversions saturate.
  }
}

template <typename From, typename To>
bool requantize_as(const RequantizeLoop& given, const From* x, To* result, int64_t count) {
  constexpr bool kNarrows = std::is_same_v<From, float> && !std::is_same_v<To, float>;
  const RequantizeLoop work = given;
  int64_t phase = 0;
  auto fits = hn::FirstN(Floats(), kLanes);
  const auto convert = [&](const From* from, To* to) HWY_ATTR {
    const Vec value = load_as_floats(from);
    Vec y = hn::MulAdd(value, load_as_floats(work.scale + phase), load_as_floats(work.shift + phase));
    if (work.relu && (kNarrows || !std::is_same_v<To, std::uint8_t>)) y = rectified(y);
    // A finite value saturates even if scaling it overflows, and a ReLU turns −∞ into 0.
    if constexpr (kNarrows) fits = hn::And(fits, hn::Or(hn::IsFinite(value), hn::IsFinite(y)));
    encode(y, to);
    phase = phase + kLanes == work.period ? 0 : phase + kLanes;
  };
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) convert(x + at, result + at);
  if (at < count) {
    std::array<From, kLanes> last{};
    std::array<To, kLanes> converted{};
    std::memcpy(last.data(), x + at, (count - at) * sizeof(From));
    convert(last.data(), converted.data());
    std::memcpy(result + at, converted.data(), (count - at) * sizeof(To));
  }
  return hn::AllTrue(Floats(), fits);
}

}  // namespace

/// Returns false if a NaN or an infinity had to be quantised to 8 bits.
bool requantize(const RequantizeLoop& work, const void* x, void* result, int64_t count) {
  bool fits = true;
  work.from.with_type([&]<typename From>(From /*zero*/) HWY_ATTR {
    work.to.with_type([&]<typename To>(To /*zero*/) HWY_ATTR {
      fits = requantize_as(work, static_cast<const From*>(x), static_cast<To*>(result), count);
    });
  });
  return fits;
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

using std::int64_t;

HWY_EXPORT(requantize);

class RequantizeKernel final : public Kernel {
 public:
  RequantizeKernel(const Requantize& op, const KernelRequest& request)
      : op_(op),
        channels_(request.inputs.size() > 1 ? op.result.shape[1] : 1),
        period_(std::lcm<int64_t>(channels_, 16)),
        pattern_(Scratch::floats(needs_.workspace, 2 * period_)) {
    needs_.input_layouts =
        needs_.output_layouts = {channels_ > 1 ? Layout::channels_last : request.inputs[0].layout};
  }

  void run(const KernelCall& call) const override {
    float* scale = pattern_.in(call.workspace);
    float* shift = scale + period_;
    const bool is_affine = call.inputs.size() > 1;
    const float ratio = op_.from.scale / op_.to.scale;
    const float steps_per_unit = 1 / op_.to.scale;
    for (int64_t start = 0; start < period_; start += channels_) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        scale[start + channel] = is_affine ? call.input(1)[channel] * ratio : ratio;
        shift[start + channel] = is_affine ? call.input(2)[channel] * steps_per_unit : 0;
      }
    }
    const RequantizeLoop work{
        .from = op_.from, .to = op_.to, .relu = op_.relu, .scale = scale, .shift = shift, .period = period_};
    const int64_t size = op_.result.shape.size();
    std::atomic<bool> fits{true};
    parallel_for(divide_up(size, period_), grain_for(period_), [&](int64_t begin, int64_t end) {
      const int64_t first = begin * period_;
      if (!HWY_DYNAMIC_DISPATCH(requantize)(work, call.input<char>(0) + (first * size_of(work.from.dtype)),
                                            call.output<char>(0) + (first * size_of(work.to.dtype)),
                                            std::min(size, end * period_) - first))
        fits.store(false, std::memory_order_relaxed);
    });
    if (!fits.load(std::memory_order_relaxed))
      throw Error("a NaN or an infinity reaches a quantised layer, and 8 bits cannot hold it");
  }

 private:
  Requantize op_;
  int64_t channels_;
  int64_t period_;
  Scratch pattern_;
};

class HistogramKernel final : public Kernel {
 public:
  HistogramKernel(const Histogram& /*op*/, const KernelRequest& request)
      : size_(request.inputs[0].shape.size()) {
    needs_.input_layouts = {request.inputs[0].layout};
  }

  void run(const KernelCall& call) const override {
    const std::span values(call.input(0), size_);
    const auto bin_of = [](float value) -> int64_t {
      return (bits_of(value) & 0x7FFFFFFFU) >> Histogram::kDroppedBits;
    };
    Histogram::Counts counts;
    for (const float value : values) counts.top = std::max(counts.top, bin_of(value));
    for (const float value : values) {
      const int64_t bin = bin_of(value);
      counts.sum_of_bins += bin;
      counts.nonzero += bin > 0 ? 1 : 0;
      counts.negative += bin > 0 && value < 0 ? 1 : 0;
      if (counts.top - bin < Histogram::kBins) ++counts.below_top.at(counts.top - bin);
    }
    std::memcpy(call.outputs[0], &counts, sizeof(counts));
  }

 private:
  std::size_t size_;
};

const bool quantization_registered = register_kernel<Requantize, RequantizeKernel>(Device::Kind::cpu) &&
                                     register_kernel<Histogram, HistogramKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
