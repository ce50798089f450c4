#include "io/arrays/raw.h"

#include <fmt/format.h>
#include <sluice/ops/movement.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"

namespace sluice::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Converts `count` elements. The source may be the end of the destination's own memory.
using Widen = void (*)(const std::byte* from, void* to, std::size_t count);

template <typename From, typename To>
void widen_integers(const std::byte* from, void* to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    From value{};
    std::memcpy(&value, from + (i * sizeof value), sizeof value);
    if constexpr (std::is_same_v<From, std::uint64_t>) {
      require(std::in_range<To>(value), "element {} is {}, which is too large for int64", i, value);
    }
    static_cast<To*>(to)[i] = value;  // NOLINT(bugprone-signed-char-misuse): int8 holds numbers
  }
}

void normalize_booleans(const std::byte* from, void* to, std::size_t count) {
  std::transform(from, from + count, static_cast<bool*>(to), [](std::byte b) { return b != std::byte{0}; });
}

float float8_value(StoredType type, unsigned code) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (type == StoredType::float8_e8m0)
    return code == 255 ? kNan : std::ldexp(1.0F, static_cast<int>(code) - 127);
  const bool one_zero = type == StoredType::float8_e4m3fnuz || type == StoredType::float8_e5m2fnuz;
  const int fraction_bits = type == StoredType::float8_e4m3 || type == StoredType::float8_e4m3fnuz ? 3 : 2;
  const int bias = (1 << (6 - fraction_bits)) - (one_zero ? 0 : 1);
  const int size = static_cast<int>(code % 128);
  const float sign = code < 128 ? 1.0F : -1.0F;
  if (one_zero ? code == 128 : size > (type == StoredType::float8_e5m2 ? 124 : 126)) return kNan;
  if (type == StoredType::float8_e5m2 && size == 124) return sign * std::numeric_limits<float>::infinity();
  const int one = 1 << fraction_bits;
  const int exponent = size / one;
  const int significand = (size % one) + (exponent > 0 ? one : 0);
  return sign * std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - fraction_bits);
}

template <StoredType Type>
void widen_float8(const std::byte* from, void* to, std::size_t count) {
  std::array<float, 256> values{};
  for (unsigned code = 0; code < values.size(); ++code) values[code] = float8_value(Type, code);
  for (std::size_t i = 0; i < count; ++i)
    static_cast<float*>(to)[i] = values[std::to_integer<unsigned>(from[i])];
}

struct TypeFacts {
  std::string_view name;
  std::size_t size;
  DType loaded;
  Widen widen = nullptr;
};

const TypeFacts& facts_of(StoredType type) {
  static constexpr auto kFacts = std::to_array<TypeFacts>({
      {"float32", 4, DType::float32},
      {"float64", 8, DType::float64},
      {"float16", 2, DType::float16},
      {"bfloat16", 2, DType::bfloat16},
      {"int32", 4, DType::int32},
      {"int64", 8, DType::int64},
      {"uint8", 1, DType::uint8},
      {"bool", 1, DType::boolean, normalize_booleans},
      {"int8", 1, DType::int32, widen_integers<std::int8_t, std::int32_t>},
      {"int16", 2, DType::int32, widen_integers<std::int16_t, std::int32_t>},
      {"uint16", 2, DType::int32, widen_integers<std::uint16_t, std::int32_t>},
      {"uint32", 4, DType::int64, widen_integers<std::uint32_t, std::int64_t>},
      {"uint64", 8, DType::int64, widen_integers<std::uint64_t, std::int64_t>},
      {"float8_e4m3", 1, DType::float32, widen_float8<StoredType::float8_e4m3>},
      {"float8_e5m2", 1, DType::float32, widen_float8<StoredType::float8_e5m2>},
      {"float8_e4m3fnuz", 1, DType::float32, widen_float8<StoredType::float8_e4m3fnuz>},
      {"float8_e5m2fnuz", 1, DType::float32, widen_float8<StoredType::float8_e5m2fnuz>},
      {"float8_e8m0", 1, DType::float32, widen_float8<StoredType::float8_e8m0>},
  });
  return kFacts.at(static_cast<std::size_t>(type));
}

}  // namespace

DType loaded_type_of(StoredType type) { return facts_of(type).loaded; }
std::size_t stored_size_of(StoredType type) { return facts_of(type).size; }
std::string_view name_of(StoredType type) { return facts_of(type).name; }

std::uint64_t stored_bytes(const Shape& shape, StoredType type) {
  check_shape(shape);
  return static_cast<std::uint64_t>(shape.size()) * stored_size_of(type);
}

Array array_filled_by(const std::function<void(std::span<std::byte>)>& fill, StoredType type,
                      const Shape& shape, Device device) {
  const TypeFacts& facts = facts_of(type);
  const HostArray host = make_host_array(shape, facts.loaded, device);
  const auto count = static_cast<std::size_t>(shape.size());
  const std::span memory(static_cast<std::byte*>(host.data), count * size_of(facts.loaded));
  // Narrow values go at the end, where widening from the front never overtakes them.
  const std::span stored = memory.last(count * facts.size);
  fill(stored);
  if (facts.widen != nullptr) facts.widen(stored.data(), host.data, count);
  return to_device(host.array, device);
}

Array array_from_bytes(std::span<const std::byte> bytes, StoredType type, const Shape& shape, Device device) {
  const std::uint64_t needed = stored_bytes(shape, type);
  require(bytes.size() == needed, "{} {} takes {} bytes, but there are {}", name_of(type), shape, needed,
          bytes.size());
  return array_filled_by([&](std::span<std::byte> to) { std::ranges::copy(bytes, to.begin()); }, type, shape,
                         device);
}

ArrayBytes::ArrayBytes(const Array& array) {
  array.wait();
  copy_ = make_host_array(array.shape(), array.dtype()).array;
  copy_.assign(alias_of(array)).wait();
  const ArrayData& data = data_of(copy_);
  bytes_ = {static_cast<const std::byte*>(data.storage->block.data()), data.type.bytes()};
}

std::string checksum_of(const io::ArrayFile& file) {
  std::uint32_t sum = 0;
  for (const auto& [name, value] : file.arrays) {
    const Array on_host = value.device().is_gpu() ? to_device(alias_of(value), cpu()) : value;
    const Array plain = in_layout(on_host, Layout::row_major, Where::current());
    plain.wait();
    const ArrayData& data = data_of(plain);
    uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size());
    if (plain.size() > 0)
      crc = crc32_z(crc, static_cast<const Bytef*>(data.storage->block.data()), data.type.bytes());
    sum += static_cast<std::uint32_t>(crc);
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace sluice::detail
