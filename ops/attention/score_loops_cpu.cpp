#include "ops/attention/score_loops_cpu.h"

#include <algorithm>
#include <cmath>

#include "ops/kernel/math.h"
#include "ops/kernel/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/score_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

constexpr int64_t kPitch = ScoreBlock::kPitch;
/// A smaller weight would be subnormal, which slows a GEMM on some CPUs.
constexpr float kLeastLogarithm = -87;

HWY_INLINE Vec all(float value) { return hn::Set(Floats(), value); }

/// Calls `visit(at, scores)` for each vector of a query's scaled scores that has a visible key, with −∞ for
/// the hidden keys. Returns the end of the last vector.
template <typename T, typename Visit>
HWY_INLINE int64_t visit_scores(const ScoreBlock& block, int64_t query, Visit visit) {
  const int64_t seen = std::clamp<int64_t>(block.seen + query, 0, block.keys);
  const float* products = block.scores + (query * kPitch);
  const T* bias = block.bias.from(query, 0).template as<const T>();
  const Vec scale = all(block.scale);
  each_vector(Floats(), seen, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
    Vec scores = load(products + at) * scale;
    if (bias != nullptr) {
      const Vec added = load_as_floats(bias + at, count);
      scores = hn::IfThenElse(added == all(-INFINITY), added, scores + added);
    }
    if (const int64_t past = block.first + query - at; HWY_UNLIKELY(past > 0))
      scores = hn::IfThenElse(hn::FirstN(Floats(), static_cast<std::size_t>(std::min(past, kLanes))),
                              all(-INFINITY), scores);
    visit(at, first_lanes(Floats(), scores, count, -INFINITY));
  });
  return round_up(seen, kLanes);
}

template <typename T>
HWY_INLINE void clear(T* row, int64_t begin, int64_t end) {
  for (int64_t at = begin; at < end; at += kLanes) store_as(Floats(), all(0), row + at);
}

template <typename T>
void weigh(const ScoreBlock& given, const RunningSoftmax& state, void* weights) {
  const ScoreBlock block = given;
  for (int64_t query = 0; query < block.queries; ++query) {
    float* scores = block.scores + (query * kPitch);
    Vec peaks = all(state.peaks[query]);
    const int64_t end = visit_scores<T>(block, query, [&](int64_t at, Vec values) SLUICE_INLINE_LAMBDA {
      peaks = hn::Max(peaks, values);
      store(values, scores + at);
    });
    const float peak = hn::ReduceMax(Floats(), peaks);
    const float shift = peak == -INFINITY ? 0 : peak;
    T* row = static_cast<T*>(weights) + (query * kPitch);
    Vec totals = all(0);
    for (int64_t at = 0; at < end; at += kLanes) {
      const Vec power = exp_lanes(Floats(), load(scores + at) - all(shift), kLeastLogarithm);
      totals += power;
      store_as(Floats(), power, row + at);
    }
    clear(row, end, block.keys);
    if (state.sums != nullptr && state.peaks[query] != peak) {
      const float factor = exp_of(state.peaks[query] - shift);
      float* sums = state.sums + (query * state.width);
      for (int64_t i = 0; i < state.width; ++i) sums[i] *= factor;
      state.totals[query] *= factor;
    }
    state.totals[query] += hn::ReduceSum(Floats(), totals);
    state.peaks[query] = peak;
  }
}

template <typename T>
void differentiate(const ScoreBlock& given, const float* log_totals, const float* alongs, const float* slopes,
                   void* weights, void* score_slopes) {
  const ScoreBlock block = given;
  for (int64_t query = 0; query < block.queries; ++query) {
    T* weight_row = static_cast<T*>(weights) + (query * kPitch);
    T* slope_row = static_cast<T*>(score_slopes) + (query * kPitch);
    const Vec log_total = all(log_totals[query]);
    const Vec along = all(alongs[query]);
    const int64_t end = visit_scores<T>(block, query, [&](int64_t at, Vec scores) SLUICE_INLINE_LAMBDA {
      const auto is_hidden = scores == all(-INFINITY);
      const Vec weight =
          hn::IfThenZeroElse(is_hidden, exp_lanes(Floats(), scores - log_total, kLeastLogarithm));
      const Vec slope = weight * (load(slopes + (query * kPitch) + at) - along) * all(block.scale);
      store_as(Floats(), weight, weight_row + at);
      store_as(Floats(), hn::IfThenZeroElse(is_hidden, slope), slope_row + at);
    });
    clear(weight_row, end, block.keys);
    clear(slope_row, end, block.keys);
  }
}

template <typename T>
void store_rows(const float* sums, const float* factors, int64_t rows, int64_t width, const Matrix& to) {
  for (int64_t row = 0; row < rows; ++row, sums += width) {
    const Vec factor = all(factors == nullptr ? 1 : factors[row]);
    T* out = to.as<T>() + (row * to.row_stride);
    each_vector(Floats(), width, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      store_as(Floats(), load_as_floats(sums + at, count) * factor, out + at, count);
    });
  }
}

template <typename T>
void dot_rows(const Matrix& a, const Matrix& b, int64_t rows, int64_t width, float* out) {
  for (int64_t row = 0; row < rows; ++row) {
    Vec sum = all(0);
    each_vector(Floats(), width, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      const Vec first = load_as_floats(a.as<const T>() + (row * a.row_stride) + at, count);
      sum += hn::IfThenZeroElse(first == all(0),
                                first * load_as_floats(b.as<const T>() + (row * b.row_stride) + at, count));
    });
    out[row] = hn::ReduceSum(Floats(), sum);
  }
}

template <typename T>
bool is_finite(const Matrix& matrix, int64_t rows, int64_t width) {
  Vec flaws = all(0);
  for (int64_t row = 0; row < rows; ++row) {
    each_vector(Floats(), width, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      const Vec values = load_as_floats(matrix.as<const T>() + (row * matrix.row_stride) + at, count);
      flaws = hn::Or(flaws, values - values);  // NOLINT(misc-redundant-expression): NaN unless finite
    });
  }
  return hn::AllFalse(Floats(), hn::IsNaN(flaws));
}

}  // namespace

const ScoreLoops* pick_score_loops(DType dtype) {
  return with_float_type(dtype, []<typename T>(T /*zero*/) {
    static constexpr ScoreLoops kLoops{weigh<T>, differentiate<T>, store_rows<T>, dot_rows<T>, is_finite<T>};
    return &kLoops;
  });
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_score_loops);

const ScoreLoops& score_loops(DType dtype) { return *HWY_DYNAMIC_DISPATCH(pick_score_loops)(dtype); }

}  // namespace sluice::detail
#endif
