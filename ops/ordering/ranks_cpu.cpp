#include "ops/ordering/ranks_cpu.h"

#include <array>

#include "ops/kernel/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/ordering/ranks_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

template <typename Key>
void count_predecessors(Key* keys, int64_t count, std::uint8_t* order) {
  constexpr hn::ScalableTag<Key> kKeys;
  constexpr int64_t kWidth = kLanesIn<decltype(kKeys)>;
  std::fill(keys + count, keys + round_up(count, kWidth), 0);
  for (int64_t first = 0; first < count; first += kWidth) {
    const auto own = hn::LoadU(kKeys, keys + first);
    const int64_t last = std::min(first + kWidth, count);
    auto ranks = hn::Zero(kKeys);
    const auto add = [&](auto precedes) SLUICE_INLINE_LAMBDA {
      ranks = hn::MaskedAddOr(ranks, precedes, ranks, hn::Set(kKeys, 1));
    };
    for (int64_t i = 0; i < first; ++i) add(hn::Set(kKeys, keys[i]) <= own);
    for (int64_t i = first; i < last; ++i) {
      const auto key = hn::Set(kKeys, keys[i]);
      add(hn::Or(key < own, hn::AndNot(hn::FirstN(kKeys, i - first + 1), key == own)));
    }
    for (int64_t i = last; i < count; ++i) add(hn::Set(kKeys, keys[i]) < own);
    std::array<Key, kWidth> places{};
    hn::StoreU(ranks, kKeys, places.data());
    for (int64_t i = first; i < last; ++i) order[places[i - first]] = static_cast<std::uint8_t>(i);
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

void order_by_counting(std::uint32_t* keys, std::int64_t count, std::uint8_t* order) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(count_predecessors<std::uint32_t>)(keys, count, order);
}

void order_by_counting(std::uint64_t* keys, std::int64_t count, std::uint8_t* order) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(count_predecessors<std::uint64_t>)(keys, count, order);
}

}  // namespace sluice::detail
#endif
