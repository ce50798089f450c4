// This file defines the C++ types of array elements, and the conversions between them, for both devices.
#pragma once

#include <sluice/dtype.h>

#include <cstdint>
#include <type_traits>

#include "ops/kernel/half.h"

namespace sluice::detail {

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

/// Returns whether `dtype` is float32, float16 or bfloat16, which tuned kernels take and compute as floats.
SLUICE_HOST_DEVICE bool fits_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

/// A float becomes an integer by rounding towards zero. Unlike in C++, it is clamped and NaN becomes 0.
template <typename To, typename From>
SLUICE_HOST_DEVICE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(from_float16(x.bits));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return convert<To>(from_bfloat16(x.bits));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {static_cast<std::uint16_t>(to_float16(static_cast<float>(x)))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {static_cast<std::uint16_t>(to_bfloat16(static_cast<float>(x)))};
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr auto kMost = static_cast<To>(sizeof(To) == 8   ? INT64_MAX
                                           : sizeof(To) == 4 ? INT32_MAX
                                                             : UINT8_MAX);
    constexpr auto kLeast = static_cast<To>(std::is_signed_v<To> ? -kMost - 1 : 0);
    if (x >= static_cast<From>(kMost)) return kMost;
    if (x <= static_cast<From>(kLeast)) return kLeast;
    return x == x ? static_cast<To>(x) : To{0};  // NOLINT(misc-redundant-expression): false for NaN
  } else {
    return static_cast<To>(x);
  }
}

template <typename From>
SLUICE_HOST_DEVICE float widen(From x) {
  return convert<float>(x);
}
template <typename To>
SLUICE_HOST_DEVICE To narrow(float x) {
  return convert<To>(x);
}

/// Points to elements whose type is known only at run time. All GPU threads take the same branch on the type,
/// which costs little next to the memory traffic, so one kernel serves every type.
struct Elements {
  const void* data;
  DType dtype;

  /// Calls `use` with a typed pointer. The dtype must satisfy `fits_float`.
  template <typename Visit>
  SLUICE_HOST_DEVICE auto visit(const Visit& use) const {
    if (dtype == DType::float32) return use(as<float>());
    if (dtype == DType::float16) return use(as<Float16>());
    return use(as<BFloat16>());
  }

  /// `get` and `set` work with any dtype.
  template <typename T>
  [[nodiscard]] SLUICE_HOST_DEVICE T get(std::int64_t index) const {
    return visit_any([&](const auto* from) { return convert<T>(from[index]); });
  }
  template <typename T>
  SLUICE_HOST_DEVICE void set(std::int64_t index, T value) const {
    visit_any([&](auto* to) { to[index] = convert<std::remove_pointer_t<decltype(to)>>(value); });
  }

  template <typename T>
  [[nodiscard]] SLUICE_HOST_DEVICE T* as() const {
    return static_cast<T*>(const_cast<void*>(data));  // an output's data is not const
  }

 private:
  template <typename Visit>
  SLUICE_HOST_DEVICE auto visit_any(const Visit& use) const {
    if (fits_float(dtype)) return visit(use);
    if (dtype == DType::float64) return use(as<double>());
    if (dtype == DType::int64) return use(as<std::int64_t>());
    if (dtype == DType::int32) return use(as<std::int32_t>());
    if (dtype == DType::uint8) return use(as<std::uint8_t>());
    return use(as<bool>());
  }
};

/// Calls `visit` with a zero of the unsigned type of this many bytes, for kernels that only move elements.
template <typename Visit>
SLUICE_HOST_DEVICE void with_word_type(std::size_t bytes, const Visit& visit) {
  if (bytes == 4) return visit(std::uint32_t{});
  if (bytes == 8) return visit(std::uint64_t{});
  return bytes == 2 ? visit(std::uint16_t{}) : visit(std::uint8_t{});
}

SLUICE_HOST_DEVICE void copy_element(std::size_t bytes, const void* from, std::int64_t source, void* to,
                                     std::int64_t target) {
  with_word_type(bytes, [&](auto zero) {
    using Word = decltype(zero);
    static_cast<Word*>(to)[target] = static_cast<const Word*>(from)[source];
  });
}

/// Calls `visit` with a zero of the C++ type of `dtype`, which must satisfy `fits_float`.
template <typename Visit>
decltype(auto) with_float_type(DType dtype, Visit visit) {
  if (dtype == DType::float16) return visit(Float16{});
  if (dtype == DType::bfloat16) return visit(BFloat16{});
  return visit(0.0F);
}

/// Calls `visit` with a zero of the C++ type of `dtype`, which must not be a 16-bit type.
template <typename Visit>
decltype(auto) with_number_type(DType dtype, Visit visit) {
  if (dtype == DType::float64) return visit(0.0);
  if (dtype == DType::int64) return visit(std::int64_t{});
  if (dtype == DType::int32) return visit(std::int32_t{});
  if (dtype == DType::uint8) return visit(std::uint8_t{});
  if (dtype == DType::boolean) return visit(false);
  return visit(0.0F);
}

/// Calls `visit` with a zero of the C++ type of any `dtype`.
template <typename Visit>
decltype(auto) with_element_type(DType dtype, Visit visit) {
  return size_of(dtype) == 2 ? with_float_type(dtype, visit) : with_number_type(dtype, visit);
}

}  // namespace sluice::detail
