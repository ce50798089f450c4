// Sluice's SIMD loops share these helpers. Highway includes this file once for each instruction set.
#if defined(SLUICE_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_VECTORS_INL
#undef SLUICE_VECTORS_INL
#else
#define SLUICE_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#define SLUICE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;
using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));

template <int Size>
struct Line {
  HWY_INLINE Vec& operator[](int64_t index) { return at[index]; }
  HWY_INLINE const Vec& operator[](int64_t index) const { return at[index]; }
  Vec at[Size];  // NOLINT(modernize-avoid-c-arrays): std::array is not compiled for this target
};

HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec vector, float* to) { hn::StoreU(vector, Floats(), to); }
HWY_INLINE Vec times(float factor, Vec x) { return hn::Set(Floats(), factor) * x; }
HWY_INLINE Vec plus_times(Vec base, float factor, Vec x) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, base);
}
HWY_INLINE Vec minus_times(Vec base, float factor, Vec x) {
  return hn::NegMulAdd(hn::Set(Floats(), factor), x, base);
}

/// Applies a ReLU that propagates NaN.
HWY_INLINE Vec rectified(Vec x) { return hn::IfThenZeroElse(x < hn::Zero(Floats()), x); }

/// Loads up to `count` floats or 8-bit integers as floats.
template <typename T>
HWY_INLINE Vec load_as_floats(const T* from, int64_t count = kLanes) {
  constexpr hn::Rebind<T, Floats> kTag;
  const auto stored =
      count >= kLanes ? hn::LoadU(kTag, from) : hn::LoadN(kTag, from, static_cast<std::size_t>(count));
  if constexpr (std::is_same_v<T, float>) {
    return stored;
  } else {
    return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), stored));
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
