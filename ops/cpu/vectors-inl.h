// Sluice's SIMD loops share these helpers. Highway includes this file once for each instruction set.
#if defined(SLUICE_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_VECTORS_INL
#undef SLUICE_VECTORS_INL
#else
#define SLUICE_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "ops/kernel/elements.h"

#define SLUICE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;
using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));

template <int Size, typename Vector = Vec>
struct Line {
  HWY_INLINE Vector& operator[](int64_t index) { return at[index]; }
  HWY_INLINE const Vector& operator[](int64_t index) const { return at[index]; }
  Vector at[Size];  // NOLINT(modernize-avoid-c-arrays): std::array is not compiled for this target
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

/// Highway's name for an element type.
template <typename T>
using Lane =
    std::conditional_t<std::is_same_v<T, BFloat16>, hwy::bfloat16_t,
                       std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t,
                                          std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>>;

template <typename Tag>
constexpr auto kLanesIn = static_cast<int64_t>(hn::MaxLanes(Tag()));

/// Loads up to `count` elements, widened to the tag's type. The other lanes are 0.
template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load_as(Tag tag, const T* from, int64_t count = kLanesIn<Tag>) {
  using Wide = hn::TFromD<Tag>;
  constexpr hn::Rebind<Lane<T>, Tag> kStored;
  const auto* lanes = reinterpret_cast<const Lane<T>*>(from);
  const auto stored = count >= kLanesIn<Tag> ? hn::LoadU(kStored, lanes)
                                             : hn::LoadN(kStored, lanes, static_cast<std::size_t>(count));
  if constexpr (std::is_same_v<T, Wide>) {
    return stored;
  } else if constexpr (std::is_floating_point_v<Wide> && std::is_integral_v<T>) {
    return hn::ConvertTo(tag, hn::PromoteTo(hn::RebindToSigned<Tag>(), stored));
  } else {
    return hn::PromoteTo(tag, stored);
  }
}

template <typename T>
HWY_INLINE Vec load_as_floats(const T* from, int64_t count = kLanes) {
  return load_as(Floats(), from, count);
}

/// Stores up to `count` lanes. Floats may be rounded to 16 bits.
template <typename Tag, typename T>
HWY_INLINE void store_as(Tag /*tag*/, hn::Vec<Tag> vector, T* to, int64_t count = kLanesIn<Tag>) {
  constexpr hn::Rebind<Lane<T>, Tag> kStored;
  hn::Vec<decltype(kStored)> stored;
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    stored = vector;
  } else {
    stored = hn::DemoteTo(kStored, vector);
  }
  auto* lanes = reinterpret_cast<Lane<T>*>(to);
  count >= kLanesIn<Tag> ? hn::StoreU(stored, kStored, lanes)
                         : hn::StoreN(stored, kStored, lanes, static_cast<std::size_t>(count));
}

/// Calls `visit(at, count)` for each vector of `length` elements. The count is a constant for all but the
/// last.
template <typename Tag, typename Visit>
HWY_INLINE void each_vector(Tag /*tag*/, int64_t length, Visit visit) {
  int64_t at = 0;
  for (; at + kLanesIn<Tag> <= length; at += kLanesIn<Tag>) visit(at, kLanesIn<Tag>);
  if (at < length) visit(at, length - at);
}

/// Replaces the lanes from `count` on with `filler`.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> first_lanes(Tag tag, hn::Vec<Tag> vector, int64_t count, hn::TFromD<Tag> filler = 0) {
  if (count >= kLanesIn<Tag>) return vector;
  return hn::IfThenElse(hn::FirstN(tag, static_cast<std::size_t>(std::max<int64_t>(count, 0))), vector,
                        hn::Set(tag, filler));
}

/// Returns eˣ of floats or doubles below 88, by the method of `exp_of`. It is 0 below `lowest`.
template <typename Tag, typename T = hn::TFromD<Tag>>
HWY_INLINE hn::Vec<Tag> exp_lanes(Tag tag, hn::Vec<Tag> x, T lowest = sizeof(T) == 4 ? -104 : -746) {
  constexpr bool kIsFloat = sizeof(T) == 4;
  constexpr int kFraction = kIsFloat ? 23 : 52;
  constexpr int kDegree = kIsFloat ? 7 : 13;
  constexpr hn::RebindToUnsigned<Tag> kBits;
  const auto vanishes = x < hn::Set(tag, lowest);
  x = hn::IfThenZeroElse(vanishes, x);
  const auto rounder = hn::Set(tag, static_cast<T>(kIsFloat ? 0x1.8p23 : 0x1.8p52));
  const auto shifted = hn::MulAdd(x, hn::Set(tag, static_cast<T>(1.4426950408889634)), rounder);
  const auto n = shifted - rounder;
  auto r = hn::NegMulAdd(n, hn::Set(tag, static_cast<T>(0.693359375)), x);
  r = hn::MulAdd(n, hn::Set(tag, static_cast<T>(2.121944400546905827679e-4)), r);
  double factorial = 1;
  for (int k = 2; k <= kDegree; ++k) factorial *= k;
  auto series = hn::Set(tag, static_cast<T>(1 / factorial));
  HWY_UNROLL(13)
  for (int k = kDegree; k > 0; --k)
    series = hn::MulAdd(series, r, hn::Set(tag, static_cast<T>(1 / (factorial /= k))));
  const auto exponents =
      hn::BitCast(kBits, shifted) - hn::BitCast(kBits, rounder) + hn::Set(kBits, kIsFloat ? 254 : 2046);
  const auto half = hn::ShiftRight<1>(exponents);
  series *= hn::BitCast(tag, hn::ShiftLeft<kFraction>(half));
  return hn::IfThenZeroElse(vanishes, series * hn::BitCast(tag, hn::ShiftLeft<kFraction>(exponents - half)));
}

/// Holds as many vectors as a vector has lanes.
template <typename Tag>
using Square = Line<kLanesIn<Tag>, hn::Vec<Tag>>;

template <typename Tag>
HWY_INLINE void transpose(Tag tag, Square<Tag>& square) {
  constexpr int64_t kHalf = kLanesIn<Tag> / 2;
  HWY_UNROLL(4)
  for (int64_t round = 1; round < kLanesIn<Tag>; round *= 2) {
    Square<Tag> mixed;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kHalf; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(tag, square[i], square[i + kHalf]);
      mixed[(2 * i) + 1] = hn::InterleaveWholeUpper(tag, square[i], square[i + kHalf]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLanesIn<Tag>; ++i) square[i] = mixed[i];
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
