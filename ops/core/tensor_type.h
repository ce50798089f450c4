#pragma once

#include <sluice/device.h>
#include <sluice/dtype.h>
#include <sluice/shape.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace sluice::detail {

/// Says how the values of an (N, C, H, W) array are ordered in memory. Other ranks are row-major. Every
/// layout is dense, and is [N][C / block][H][W][block] for some block of channels.
enum class Layout : std::uint8_t {
  row_major,      // block 1
  channels_last,  // block C
  blocked8,       // only where 8 divides C
  blocked16,      // only where 16 divides C
};

/// Describes everything about a value except its elements.
struct TensorType {
  Shape shape;
  DType dtype = DType::float32;
  Device device{};
  Layout layout = Layout::row_major;

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(shape.size()) * size_of(dtype); }
  [[nodiscard]] TensorType with(const Shape& other) const { return {other, dtype, device}; }
  [[nodiscard]] TensorType with(DType other) const { return {shape, other, device, layout}; }
  [[nodiscard]] TensorType with(Layout other) const { return {shape, dtype, device, other}; }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Describes how an array of rank 2 or more lies in memory: [batch][channels / block][pixels][block].
struct ChannelGeometry {
  std::int64_t batch;
  std::int64_t channels;
  std::int64_t pixels;
  std::int64_t block;
};
ChannelGeometry channel_geometry(const TensorType& type);

/// Returns `type` in `layout`, canonicalised. Where several layouts are the same in memory, as with one
/// channel or one pixel, the simplest is chosen, so equal memory orders compare equal.
TensorType stored_as(const TensorType& type, Layout layout);

/// Throws if a size is negative, or if the array would be too large to address.
void check_shape(const Shape& shape);

std::string to_string(Layout layout);
/// Formats a type as in "float32 (2, 3)", adding the device and the layout unless they are CPU and row-major.
std::string to_string(const TensorType& type);

}  // namespace sluice::detail
