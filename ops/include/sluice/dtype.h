#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace sluice {

/// The type of an array's elements. Arithmetic is in float32; int64 holds labels and indices.
enum class DType : std::uint8_t { float32, int64 };

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) { return dtype == DType::float32 ? 4 : 8; }

/// A C++ type that an array can hold.
template <typename T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, std::int64_t>;

template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, float> ? DType::float32 : DType::int64;

std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace sluice
