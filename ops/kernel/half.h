// This file converts to and from float16 and bfloat16. Both round to nearest, with ties to even.
#pragma once

#include <cstdint>
#include <cstring>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

SLUICE_HOST_DEVICE std::uint32_t bits_of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

SLUICE_HOST_DEVICE float float_of(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

/// Drops the lowest `dropped` bits, rounding to nearest even.
SLUICE_HOST_DEVICE std::uint32_t round_off(std::uint32_t bits, unsigned dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
}

SLUICE_HOST_DEVICE std::uint32_t to_bfloat16(float value) {
  const std::uint32_t bits = bits_of(value);
  return (bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : round_off(bits, 16);
}

SLUICE_HOST_DEVICE float from_bfloat16(std::uint32_t code) { return float_of(code << 16U); }

/// This is the difference between the float32 and float16 exponent biases, in a float's exponent field.
inline constexpr std::uint32_t kHalfBias = (127U - 15U) << 23U;

SLUICE_HOST_DEVICE std::uint32_t to_float16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return code;
#else
  const std::uint32_t sign = (bits_of(value) >> 16U) & 0x8000U;
  const std::uint32_t size = bits_of(value) & 0x7fffffffU;
  if (size > 0x7f800000U) return 0x7e00U;
  if (size >= bits_of(65536.0F)) return sign | 0x7c00U;
  if (size >= bits_of(0x1p-14F)) return sign | round_off(size - kHalfBias, 13);
  // Floats just above 0.5 are 2^-24 apart, like float16 subnormals, so the addition does the rounding.
  return sign | (bits_of(float_of(size) + 0.5F) - bits_of(0.5F));
#endif
}

SLUICE_HOST_DEVICE float from_float16(std::uint32_t code) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<std::uint16_t>(code)));
  return value;
#else
  const std::uint32_t sign = (code & 0x8000U) << 16U;
  const std::uint32_t size = code & 0x7fffU;
  if (size < 0x400U) return float_of(sign | bits_of(static_cast<float>(size) * 0x1p-24F));
  return float_of(sign | ((size << 13U) + (size >= 0x7c00U ? 2 * kHalfBias : kHalfBias)));
#endif
}

}  // namespace sluice::detail
