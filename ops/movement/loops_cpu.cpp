#include "ops/movement/loops_cpu.h"

#include "ops/kernel/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/movement/loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename From, typename To>
void cast(const void* source, void* result, std::int64_t begin, std::int64_t end) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(result);
  // The compiler vectorises the other conversions, but does not know the float16 instructions.
  constexpr hn::ScalableTag<float> kWide;
  constexpr hn::Rebind<hwy::float16_t, decltype(kWide)> kHalves;
  constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(kWide));
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    for (; begin + kLanes <= end; begin += kLanes) {
      const auto halves = hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(from + begin));
      hn::StoreU(hn::PromoteTo(kWide, halves), kWide, to + begin);
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16>) {
    for (; begin + kLanes <= end; begin += kLanes) {
      hn::StoreU(hn::DemoteTo(kHalves, hn::LoadU(kWide, from + begin)), kHalves,
                 reinterpret_cast<hwy::float16_t*>(to + begin));
    }
  }
  for (std::int64_t i = begin; i < end; ++i) to[i] = convert<To>(from[i]);
}

}  // namespace

CastLoop pick_cast(DType from, DType to) {
  return with_element_type(from, [&]<typename From>(From /*zero*/) {
    return with_element_type(to, []<typename To>(To /*zero*/) -> CastLoop { return &cast<From, To>; });
  });
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_cast);

CastLoop cast_loop(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(pick_cast)(from, to); }

}  // namespace sluice::detail
#endif
