#include "ops/normalization/row_loops_cpu.h"

#include <algorithm>
#include <numeric>

#include "ops/kernel/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/normalization/row_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

/// Short runs are summed in float, and their sums in double.
template <typename Term>
HWY_INLINE double sum_of(int64_t length, Term term) {
  constexpr int64_t kRun = 1024;
  double total = 0;
  for (int64_t begin = 0; begin < length; begin += kRun) {
    const int64_t end = std::min(begin + kRun, length);
    float run = 0;
#pragma omp simd reduction(+ : run)
    for (int64_t i = begin; i < end; ++i) run += term(i);
    total += run;
  }
  return total;
}

template <typename Term>
HWY_INLINE float mean_of(int64_t length, Term term) {
  return static_cast<float>(sum_of(length, term) / static_cast<double>(length));
}

HWY_INLINE float peak_of(const float* x, int64_t length) {
  constexpr hn::ScalableTag<float> kFloats;
  auto peaks = hn::Set(kFloats, x[0]);
  for (int64_t i = 0; i < length; i += hn::MaxLanes(kFloats))
    peaks = hn::Max(peaks, hn::LoadNOr(peaks, kFloats, x + i, static_cast<std::size_t>(length - i)));
  return hn::ReduceMax(kFloats, peaks);
}

SoftmaxScale softmax(const float* x, int64_t length, float* out) {
  const float peak = peak_of(x, length);
  const double total = sum_of(length, [=](int64_t i) HWY_ATTR { return out[i] = exp_of(x[i] - peak); });
  const auto share = static_cast<float>(1 / total);
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] *= share;
  return {peak, static_cast<float>(std::log(total))};
}

void log_softmax(const float* x, int64_t length, float* out) {
  const float peak = peak_of(x, length);
  const auto log_total =
      static_cast<float>(std::log(sum_of(length, [=](int64_t i) HWY_ATTR { return exp_of(x[i] - peak); })));
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = (x[i] - peak) - log_total;
}

/// Standardises a row whose squares overflow a float.
float standardize_in_double(const float* x, int64_t length, double epsilon, float* out) {
  const double mean = std::accumulate(x, x + length, 0.0) / static_cast<double>(length);
  double squares = 0;
  for (int64_t i = 0; i < length; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double scale = 1 / std::sqrt((squares / static_cast<double>(length)) + epsilon);
  for (int64_t i = 0; i < length; ++i) out[i] = static_cast<float>((x[i] - mean) * scale);
  return static_cast<float>(scale);
}

float standardize(const float* x, int64_t length, double epsilon, float* out) {
  const float first = x[0];
  const float mean = first + mean_of(length, [=](int64_t i) HWY_ATTR { return x[i] - first; });
  const float variance = mean_of(length, [=](int64_t i) HWY_ATTR { return (x[i] - mean) * (x[i] - mean); });
  if (!std::isfinite(variance)) return standardize_in_double(x, length, epsilon, out);
  const auto scale = static_cast<float>(1 / std::sqrt(variance + epsilon));
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = (x[i] - mean) * scale;
  return scale;
}

void softmax_backward(const float* dy, const float* y, int64_t length, float* out) {
  const auto along = static_cast<float>(sum_of(length, [=](int64_t i) HWY_ATTR { return dy[i] * y[i]; }));
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = y[i] * (dy[i] - along);
}

void standardize_backward(const float* dy, const float* y, float scale, int64_t length, float* out) {
  const float mean = mean_of(length, [=](int64_t i) HWY_ATTR { return dy[i]; });
  const float along = mean_of(length, [=](int64_t i) HWY_ATTR { return dy[i] * y[i]; });
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = (dy[i] - mean - (y[i] * along)) * scale;
}

}  // namespace

RowLoops pick_row_loops() {
  return {softmax, log_softmax, standardize, softmax_backward, standardize_backward};
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_row_loops);

const RowLoops& row_loops() {
  static const RowLoops loops = HWY_DYNAMIC_DISPATCH(pick_row_loops)();
  return loops;
}

}  // namespace sluice::detail
#endif
