#include "io/image/color.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "io/image/hsl.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Floats = hn::Vec<Tag>;

HWY_INLINE Floats all(float value) { return hn::Set(Tag(), value); }

HWY_INLINE Floats shifted(Floats value, int offset, float limit) {
  return hn::Clamp(hn::Add(value, all(static_cast<float>(offset))), all(0), all(limit));
}

/// Rounds a quotient whose numerator is 0 whenever its denominator is.
HWY_INLINE Floats quotient(Floats numerator, Floats denominator) {
  return hn::Round(hn::Div(numerator, hn::Max(denominator, all(1))));
}

/// Every operand is a whole number that a float holds exactly, and each result is rounded once, so
/// fused multiply-adds change nothing.
void shift_planes(float* planes, std::size_t count, HslShift shift) {
  const Tag tag;
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const std::size_t left = count - i;
    const Floats red = hn::LoadN(tag, planes + i, left);
    const Floats green = hn::LoadN(tag, planes + count + i, left);
    const Floats blue = hn::LoadN(tag, planes + (2 * count) + i, left);

    const Floats high = hn::Max(hn::Max(red, green), blue);
    const Floats low = hn::Min(hn::Min(red, green), blue);
    const Floats range = hn::Sub(high, low);
    const Floats sum = hn::Add(high, low);
    // These values are the hue in sixths of a turn, times `range`.
    const Floats near_red =
        hn::Add(hn::Sub(green, blue), hn::IfThenElseZero(hn::Lt(green, blue), hn::Mul(all(6), range)));
    const Floats near_green = hn::MulAdd(all(2), range, hn::Sub(blue, red));
    const Floats near_blue = hn::MulAdd(all(4), range, hn::Sub(red, green));
    const Floats sixths = hn::IfThenElse(hn::Eq(high, red), near_red,
                                         hn::IfThenElse(hn::Eq(high, green), near_green, near_blue));
    const Floats widest = hn::Min(sum, hn::Sub(all(510), sum));

    const Floats hue = shifted(quotient(hn::Mul(all(30), sixths), range), shift.hue, 180);
    const Floats saturation = shifted(quotient(hn::Mul(all(255), range), widest), shift.saturation, 255);
    const Floats lightness = shifted(hn::Round(hn::Mul(all(0.5F), sum)), shift.lightness, 255);

    // A channel is above the lightness by this much within 30 of its own hue, and as far below it
    // beyond 60, with a straight line between.
    const Floats reach = hn::Mul(saturation, hn::Min(lightness, hn::Sub(all(255), lightness)));
    for (std::size_t channel = 0; channel < 3; ++channel) {
      const Floats apart = hn::AbsDiff(hue, all(60.0F * static_cast<float>(channel)));
      const Floats distance = hn::Min(apart, hn::Sub(all(180), apart));
      const Floats side = hn::Clamp(hn::Sub(all(45), distance), all(-15), all(15));
      const Floats change = hn::Round(hn::Mul(hn::Mul(reach, side), all(1.0F / (255 * 15))));
      hn::StoreN(hn::Add(lightness, change), tag, planes + (channel * count) + i, left);
    }
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(shift_planes);

void shift_hsl(float* planes, std::size_t count, HslShift shift) {
  HWY_DYNAMIC_DISPATCH(shift_planes)(planes, count, shift);
}

}  // namespace sluice::detail
#endif
