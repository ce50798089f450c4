#include "ops/normalization/loops_cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/normalization/loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;
using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));

struct Whole {
  int64_t at;
  [[nodiscard]] HWY_INLINE Vec load(const float* values) const { return hn::LoadU(Floats(), values + at); }
  HWY_INLINE void store(Vec vector, float* values) const { hn::StoreU(vector, Floats(), values + at); }
  HWY_INLINE static Vec real(Vec vector) { return vector; }
};

/// Loads and stores the partial vector at the end of a strip.
struct Partial {
  int64_t at;
  std::size_t count;
  [[nodiscard]] HWY_INLINE Vec load(const float* values) const {
    return hn::LoadN(Floats(), values + at, count);
  }
  HWY_INLINE void store(Vec vector, float* values) const { hn::StoreN(vector, Floats(), values + at, count); }
  [[nodiscard]] HWY_INLINE Vec real(Vec vector) const {
    return hn::IfThenElseZero(hn::FirstN(Floats(), count), vector);
  }
};

struct Sums {
  Vec first;
  Vec second;
};

/// Iterates over the vectors of a strip that hold the same channels.
class Column {
 public:
  HWY_INLINE Column(const Strip& strip, int64_t start) : strip_(strip), start_(start) {}

  [[nodiscard]] HWY_INLINE Vec operator[](PatternRow row) const {
    return hn::LoadU(Floats(), strip_.pattern + (row * strip_.period) + start_);
  }

  /// Alternates between two sets of accumulators, to hide the latency of the additions.
  template <typename Visit>
  HWY_INLINE void walk(Visit visit, float* totals = nullptr) const {
    const auto [length, period, width, pattern] = strip_;
    Sums even{hn::Zero(Floats()), hn::Zero(Floats())};
    Sums odd = even;
    int64_t at = start_;
    for (; at + period + kLanes <= length; at += 2 * period) {
      visit(Whole{at}, even);
      visit(Whole{at + period}, odd);
    }
    for (; at < length; at += period)
      visit(Partial{at, static_cast<std::size_t>(HWY_MIN(kLanes, length - at))}, even);
    if (totals == nullptr) return;
    const Whole first{start_};
    const Whole second{start_ + period};
    first.store(first.load(totals) + even.first + odd.first, totals);
    second.store(second.load(totals) + even.second + odd.second, totals);
  }

 private:
  Strip strip_;
  int64_t start_;
};

template <bool Relu>
HWY_INLINE Vec passed_gradient(Vec dy, Vec d, Vec scale, Vec shift) {
  return Relu ? hn::IfThenElseZero(hn::MulAdd(d, scale, shift) > hn::Zero(Floats()), dy) : dy;
}

void sum_moments(const Strip& strip, const float* x, float* totals) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column column(strip, start);
    const Vec centre = column[kCentre];
    column.walk(
        [&](auto part, Sums& sums) HWY_ATTR {
          const Vec d = part.real(part.load(x) - centre);
          sums = {sums.first + d, hn::MulAdd(d, d, sums.second)};
        },
        totals);
  }
}

template <bool Relu>
void normalize(const Strip& strip, const float* x, const float* addend, float* y) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column column(strip, start);
    const Vec centre = column[kCentre];
    const Vec scale = column[kScale];
    const Vec shift = column[kShift];
    column.walk([&](auto part, Sums& /*sums*/) HWY_ATTR {
      const Vec own = hn::MulAdd(part.load(x) - centre, scale, shift);
      const Vec value = addend == nullptr ? own : own + part.load(addend);
      part.store(Relu ? hn::IfThenZeroElse(value < hn::Zero(Floats()), value) : value, y);
    });
  }
}

template <bool Relu>
void sum_gradients(const Strip& strip, const float* dy, const float* x, float* totals) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column column(strip, start);
    const Vec centre = column[kCentre];
    const Vec scale = column[kScale];
    const Vec shift = column[kShift];
    column.walk(
        [&](auto part, Sums& sums) HWY_ATTR {
          const Vec d = part.load(x) - centre;
          const Vec g = passed_gradient<Relu>(part.load(dy), d, scale, shift);
          sums = {sums.first + g, hn::MulAdd(g, d, sums.second)};
        },
        totals);
  }
}

void mask_gradients(const Strip& strip, const float* dy, const float* x, const float* y, float* masked,
                    float* totals) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column column(strip, start);
    const Vec centre = column[kCentre];
    column.walk(
        [&](auto part, Sums& sums) HWY_ATTR {
          const Vec g = hn::IfThenElseZero(part.load(y) > hn::Zero(Floats()), part.load(dy));
          sums = {sums.first + g, hn::MulAdd(g, part.load(x) - centre, sums.second)};
          part.store(g, masked);
        },
        totals);
  }
}

template <bool Relu>
void input_gradient(const Strip& strip, const float* dy, const float* x, const float* addend, float* dx) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column column(strip, start);
    const Vec centre = column[kCentre];
    const Vec scale = column[kScale];
    const Vec shift = column[kShift];
    const Vec slope = column[kSlope];
    const Vec offset = column[kOffset];
    column.walk([&](auto part, Sums& /*sums*/) HWY_ATTR {
      const Vec d = part.load(x) - centre;
      const Vec g = passed_gradient<Relu>(part.load(dy), d, scale, shift);
      const Vec own = hn::MulAdd(g, scale, hn::MulAdd(d, slope, offset));
      part.store(addend == nullptr ? own : own + part.load(addend), dx);
    });
  }
}

template <bool Relu>
constexpr NormLoops kLoops{kLanes,         sum_moments,         normalize<Relu>, sum_gradients<Relu>,
                           mask_gradients, input_gradient<Relu>};

}  // namespace

NormLoops pick_norm_loops(bool relu) { return relu ? kLoops<true> : kLoops<false>; }

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_norm_loops);

NormLoops norm_loops(bool relu) { return HWY_DYNAMIC_DISPATCH(pick_norm_loops)(relu); }

}  // namespace sluice::detail
#endif
