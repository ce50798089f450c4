#include "ops/elementwise/loops_cpu.h"

#include "ops/cpu/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This include must follow the two above.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

template <UnaryFunction F>
void map_unary(const float* x, float* out, std::int64_t begin, std::int64_t end) {
  if constexpr (F == UnaryFunction::tanh) {  // the C library's is twenty times slower
    constexpr hwy::HWY_NAMESPACE::ScalableTag<float> kFloats;
    for (std::int64_t i = begin; i < end; i += MaxLanes(kFloats)) {
      const auto count = static_cast<std::size_t>(end - i);
      const auto given = LoadN(kFloats, x + i, count);
      StoreN(IfThenElse(IsNaN(given), given, Tanh(kFloats, given)), kFloats, out + i, count);
    }
  } else {
#pragma omp simd
    for (std::int64_t i = begin; i < end; ++i) out[i] = evaluate(F, x[i]);
  }
}

/// Applies `F` to one run of elements. Compile-time strides let the compiler vectorise the loop.
template <BinaryFunction F, typename StrideA, typename StrideB>
HWY_INLINE void map_run(const float* a, StrideA a_stride, const float* b, StrideB b_stride, float* out,
                        std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) out[i] = evaluate(F, a[i * a_stride], b[i * b_stride]);
}

template <BinaryFunction F>
void map_binary(const StridedWalk& walk, const float* a, const float* b, float* out, std::int64_t begin,
                std::int64_t end) {
  constexpr std::integral_constant<int, 0> kFixed;
  constexpr std::integral_constant<int, 1> kDense;
  const StridedWalk::Offsets stride = walk.stride[walk.axes - 1];
  for_each_run(walk, begin, end,
               [&](std::int64_t step, StridedWalk::Offsets at, std::int64_t count) HWY_ATTR {
                 const float* first = a + at.first;
                 const float* second = b + at.second;
                 if (stride.first == 1 && stride.second == 1) {
                   map_run<F>(first, kDense, second, kDense, out + step, count);
                 } else if (stride.first == 1 && stride.second == 0) {
                   map_run<F>(first, kDense, second, kFixed, out + step, count);
                 } else if (stride.first == 0 && stride.second == 1) {
                   map_run<F>(first, kFixed, second, kDense, out + step, count);
                 } else {
                   map_run<F>(first, stride.first, second, stride.second, out + step, count);
                 }
               });
}

UnaryLoop pick_unary(UnaryFunction function) {
  return with_function(function,
                       [](auto constant) -> UnaryLoop { return &map_unary<decltype(constant)::value>; });
}

BinaryLoop pick_binary(BinaryFunction function) {
  return with_function(function,
                       [](auto constant) -> BinaryLoop { return &map_binary<decltype(constant)::value>; });
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_unary);
HWY_EXPORT(pick_binary);

UnaryLoop unary_loop(UnaryFunction function) { return HWY_DYNAMIC_DISPATCH(pick_unary)(function); }
BinaryLoop binary_loop(BinaryFunction function) { return HWY_DYNAMIC_DISPATCH(pick_binary)(function); }

}  // namespace sluice::detail
#endif
