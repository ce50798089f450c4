// Converts arrays of any dtype to and from the row-major, little-endian bytes that files hold.
#pragma once

#include <sluice/array.h>
#include <sluice/io/arrays.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace sluice::detail {

/// Lists the element types that files can hold. The first eight match `DType`.
enum class StoredType : std::uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  int32,
  int64,
  uint8,
  boolean,
  int8,         // loaded as int32
  int16,        // loaded as int32
  uint16,       // loaded as int32
  uint32,       // loaded as int64
  uint64,       // loaded as int64, if every value fits
  float8_e4m3,  // the five float8 types are loaded as float32
  float8_e5m2,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  float8_e8m0,
};

constexpr StoredType stored_type_of(DType dtype) { return static_cast<StoredType>(dtype); }
DType loaded_type_of(StoredType type);
std::size_t stored_size_of(StoredType type);
std::string_view name_of(StoredType type);

/// Returns the bytes that such an array takes in a file. Throws if a size is negative or too large.
std::uint64_t stored_bytes(const Shape& shape, StoredType type);

/// Returns an array whose `stored_bytes` are written by `fill`, directly into its memory. Check that size
/// against the file first. Errors do not name the file.
Array array_filled_by(const std::function<void(std::span<std::byte>)>& fill, StoredType type,
                      const Shape& shape, Device device);
/// Builds an array from `bytes`. Throws, before it allocates, unless their number is exactly `stored_bytes`.
Array array_from_bytes(std::span<const std::byte> bytes, StoredType type, const Shape& shape, Device device);

/// Holds a bit-exact host copy of an array of any device and layout. The constructor waits for the values.
class ArrayBytes {
 public:
  explicit ArrayBytes(const Array& array);
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  Array copy_;
  std::span<const std::byte> bytes_;
};

// safetensors has no checksum of its own, so a checkpoint keeps one in its metadata.

/// If a file has this key, loading verifies the checksum and saving recomputes it.
inline constexpr const char* kChecksumKey = "sluice_checksum";

/// Returns the sum of the CRC-32 of each array's name and bytes, so the order of the arrays does not matter.
std::string checksum_of(const io::ArrayFile& file);

}  // namespace sluice::detail
