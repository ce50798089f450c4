#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace sluice {

/// The type of an array's elements. int64 holds labels and indices. An operator on 16-bit floats works
/// in float32 and rounds its result; on floats of two types, its result is float32.
enum class DType : std::uint8_t { float32, int64, float16, bfloat16 };

constexpr bool is_floating(DType dtype) { return dtype != DType::int64; }

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  if (dtype == DType::float32) return 4;
  return dtype == DType::int64 ? 8 : 2;
}

/// A C++ type that an array can be made from, and read as.
template <typename T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, std::int64_t>;

template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, float> ? DType::float32 : DType::int64;

std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace sluice
