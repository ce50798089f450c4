#include "ops/movement/loops_cpu.h"

#include "ops/kernel/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/movement/loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
void cast(const void* source, void* result, std::int64_t begin, std::int64_t end) {
  // The compiler vectorises loads of bytes, but not of booleans.
  const auto* from =
      static_cast<const std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>*>(source);
  auto* to = static_cast<To*>(result);
  // The compiler vectorises the other conversions well.
  if constexpr ((std::is_same_v<From, float> && sizeof(To) == 2) ||
                (sizeof(From) == 2 && std::is_same_v<To, float>)) {
    for (; begin + kLanes <= end; begin += kLanes)
      store_as(Floats(), load_as_floats(from + begin), to + begin);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, bool>) {
    for (; begin + kLanes <= end; begin += kLanes) {
      constexpr hn::RebindToSigned<Floats> kWholes;
      const auto is_set = hn::RebindMask(kWholes, hn::Not(load(from + begin) == hn::Zero(Floats())));
      store_as(kWholes, hn::IfThenElseZero(is_set, hn::Set(kWholes, 1)), to + begin);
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
