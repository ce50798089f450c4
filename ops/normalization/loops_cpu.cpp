#include "ops/normalization/loops_cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/normalization/loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

/// Loads and stores a vector of `T`. Only the last vector of a strip is not `IsWhole`.
template <typename T, bool IsWhole>
struct Part {
  int64_t at;
  int64_t rest = kLanes;
  [[nodiscard]] HWY_INLINE int64_t count() const { return IsWhole ? kLanes : rest; }
  [[nodiscard]] HWY_INLINE Vec load(const void* values) const {
    return load_as_floats(static_cast<const T*>(values) + at, count());
  }
  HWY_INLINE void store(Vec vector, void* values) const {
    store_as(Floats(), vector, static_cast<T*>(values) + at, count());
  }
  [[nodiscard]] HWY_INLINE Vec real(Vec vector) const { return first_lanes(Floats(), vector, count()); }
};

struct Sums {
  Vec first;
  Vec second;
};

/// Iterates over the vectors of a strip that hold the same channels.
template <typename T>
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
      visit(Part<T, true>{at}, even);
      visit(Part<T, true>{at + period}, odd);
    }
    for (; at < length; at += period) visit(Part<T, false>{at, length - at}, even);
    if (totals == nullptr) return;
    const Part<float, true> first{start_};
    const Part<float, true> second{start_ + period};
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

template <typename T>
void sum_moments(const Strip& strip, const void* x, float* totals) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column<T> column(strip, start);
    const Vec centre = column[kCentre];
    column.walk(
        [&](auto part, Sums& sums) HWY_ATTR {
          const Vec d = part.real(part.load(x) - centre);
          sums = {sums.first + d, hn::MulAdd(d, d, sums.second)};
        },
        totals);
  }
}

template <typename T, bool Relu>
void normalize(const Strip& strip, const void* x, const void* addend, void* y) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column<T> column(strip, start);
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

template <typename T, bool Relu>
void sum_gradients(const Strip& strip, const void* dy, const void* x, float* totals) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column<T> column(strip, start);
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

template <typename T>
void mask_gradients(const Strip& strip, const void* dy, const void* x, const void* y, void* masked,
                    float* totals) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column<T> column(strip, start);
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

template <typename T, bool Relu>
void input_gradient(const Strip& strip, const void* dy, const void* x, const void* addend, void* dx) {
  for (int64_t start = 0; start < strip.width; start += kLanes) {
    const Column<T> column(strip, start);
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

template <typename T, bool Relu>
constexpr NormLoops kLoops{kLanes,
                           sum_moments<T>,
                           normalize<T, Relu>,
                           sum_gradients<T, Relu>,
                           mask_gradients<T>,
                           input_gradient<T, Relu>};

}  // namespace

NormLoops pick_norm_loops(DType dtype, bool relu) {
  if (dtype == DType::bfloat16) return relu ? kLoops<BFloat16, true> : kLoops<BFloat16, false>;
  if (dtype == DType::float16) return relu ? kLoops<Float16, true> : kLoops<Float16, false>;
  return relu ? kLoops<float, true> : kLoops<float, false>;
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_norm_loops);

NormLoops norm_loops(DType dtype, bool relu) { return HWY_DYNAMIC_DISPATCH(pick_norm_loops)(dtype, relu); }

}  // namespace sluice::detail
#endif
