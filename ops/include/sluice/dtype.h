#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace sluice {

/// Names the type of an array's elements. An operator on 16-bit floats computes in float32 and rounds its
/// result. Integers wrap around on overflow.
enum class DType : std::uint8_t { float32, float64, float16, bfloat16, int32, int64, uint8, boolean };

/// Returns whether the type is one of the four floating-point types.
constexpr bool is_floating(DType dtype) { return dtype <= DType::bfloat16; }

/// Returns the number of bytes per element.
constexpr std::size_t size_of(DType dtype) {
  if (dtype == DType::float32 || dtype == DType::int32) return 4;
  if (dtype == DType::float64 || dtype == DType::int64) return 8;
  return is_floating(dtype) ? 2 : 1;
}

/// Returns the type in which arrays of two types are combined. Floats rank above integers, and integers above
/// booleans. Within a kind the wider type wins, and float16 with bfloat16 gives float32. So int64 with
/// float32 gives float32, as in PyTorch, and not NumPy's float64.
constexpr DType promote_types(DType a, DType b) {
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (size_of(a) == size_of(b)) return DType::float32;
  return size_of(a) > size_of(b) ? a : b;
}

/// Matches the C++ types that an array can be created from and read as.
template <typename T>
concept Element =
    std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, std::int32_t> ||
    std::is_same_v<T, std::int64_t> || std::is_same_v<T, std::uint8_t> || std::is_same_v<T, bool>;

/// Gives the `DType` of the C++ type `T`.
template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  if (std::is_signed_v<T>) return sizeof(T) == 4 ? DType::int32 : DType::int64;
  return std::is_same_v<T, bool> ? DType::boolean : DType::uint8;
}();

/// These give the type's name, such as "float32".
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace sluice
