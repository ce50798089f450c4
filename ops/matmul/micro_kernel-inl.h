// All of Sluice's GEMMs share this micro-kernel. Highway includes this file once for each instruction set.
#if defined(SLUICE_MICRO_KERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_MICRO_KERNEL_INL
#undef SLUICE_MICRO_KERNEL_INL
#else
#define SLUICE_MICRO_KERNEL_INL
#endif

#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

// A block's accumulators, a row of the panel and one element of a must all fit in the registers.
constexpr int kMostRows = 6;
constexpr int kMostVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// Multiplies and adds words of type `T`, each of which is one element.
template <typename T>
struct MultiplyAdd {
  using Word = T;
  using Tag = hn::ScalableTag<T>;
  static HWY_INLINE hn::Vec<Tag> apply(hn::Vec<Tag> a, hn::Vec<Tag> b, hn::Vec<Tag> sum) {
    return hn::MulAdd(a, b, sum);
  }
};

/// Accumulates a block of the result in registers.
template <int Rows, int Vectors, typename Arithmetic = MultiplyAdd<float>>
struct MicroKernel {
  using Tag = typename Arithmetic::Tag;
  using Sum = hn::Vec<Tag>;

  HWY_INLINE MicroKernel() {
    each([](int /*row*/, int /*vector*/, Sum& sum) SLUICE_INLINE_LAMBDA { sum = hn::Zero(Tag()); });
  }

  /// Adds the outer product of a column of a, which `a(row)` reads, and a row of b.
  template <typename ReadA>
  HWY_INLINE void accumulate(ReadA a, const typename Arithmetic::Word* b) {
    Line<Vectors, Sum> weights;
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) weights[v] = hn::LoadU(Tag(), b + (v * kLanesIn<Tag>));
    each([&](int r, int v, Sum& sum)
             SLUICE_INLINE_LAMBDA { sum = Arithmetic::apply(hn::Set(Tag(), a(r)), weights[v], sum); });
  }

  template <typename Visit>
  HWY_INLINE void each(Visit visit) {
    HWY_UNROLL(12)
    for (int r = 0; r < Rows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) visit(r, v, sums[r][v]);
    }
  }

  Line<Vectors, Sum>
      sums[Rows];  // NOLINT(modernize-avoid-c-arrays): std::array is not compiled for this target
};

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
