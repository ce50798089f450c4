// The C++ types of arrays' elements, and the conversions between them, for either device.
#pragma once

#include <sluice/dtype.h>

#include <cstdint>
#include <type_traits>

#include "ops/core/half.h"

namespace sluice::detail {

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

SLUICE_HOST_DEVICE float widen(float x) { return x; }
SLUICE_HOST_DEVICE float widen(std::int64_t x) { return static_cast<float>(x); }
SLUICE_HOST_DEVICE float widen(Float16 x) { return from_float16(x.bits); }
SLUICE_HOST_DEVICE float widen(BFloat16 x) { return from_bfloat16(x.bits); }

/// To an integer it rounds towards zero, and unlike C++'s own conversion is defined for every float.
template <typename To>
SLUICE_HOST_DEVICE To narrow(float x) {
  if constexpr (std::is_same_v<To, Float16>) {
    return {static_cast<std::uint16_t>(to_float16(x))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {static_cast<std::uint16_t>(to_bfloat16(x))};
  } else if constexpr (std::is_same_v<To, std::int64_t>) {
    if (x >= 0x1p63F) return INT64_MAX;
    if (x <= -0x1p63F) return INT64_MIN;
    return x == x ? static_cast<std::int64_t>(x) : 0;  // NOLINT(misc-redundant-expression): false for NaN
  } else {
    return x;
  }
}

/// Calls `visit` with a zero of the type that holds `dtype`, which must be floating.
template <typename Visit>
decltype(auto) with_float_type(DType dtype, Visit visit) {
  if (dtype == DType::float16) return visit(Float16{});
  if (dtype == DType::bfloat16) return visit(BFloat16{});
  return visit(0.0F);
}

/// The same for any `dtype`.
template <typename Visit>
decltype(auto) with_element_type(DType dtype, Visit visit) {
  if (dtype == DType::int64) return visit(std::int64_t{});
  return with_float_type(dtype, visit);
}

}  // namespace sluice::detail
