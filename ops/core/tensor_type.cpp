#include "ops/core/tensor_type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/error.h>
#include <sluice/shape.h>

#include <algorithm>
#include <ostream>

namespace sluice {
namespace {

std::size_t index_of(const Shape& shape, int axis) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    throw Error(fmt::format("the shape {} has no axis {}", to_string(shape), axis));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + shape.rank() : axis);
}

}  // namespace

Shape::Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(std::span<const std::int64_t> sizes) {
  for (const std::int64_t size : sizes) push_back(size);
}

std::int64_t Shape::size() const {
  std::uint64_t product = 1;  // unsigned, because an unchecked shape may overflow
  for (const std::int64_t size : *this) product *= static_cast<std::uint64_t>(size);
  return static_cast<std::int64_t>(product);
}

std::int64_t Shape::operator[](int axis) const { return sizes_[index_of(*this, axis)]; }
std::int64_t& Shape::operator[](int axis) { return sizes_[index_of(*this, axis)]; }

void Shape::push_back(std::int64_t size) {
  if (rank_ == kMaxRank) throw Error(fmt::format("a shape has at most {} axes", kMaxRank));
  sizes_[static_cast<std::size_t>(rank_++)] = size;
}

std::string to_string(const Shape& shape) { return fmt::format("({})", fmt::join(shape, ", ")); }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

std::string to_string(DType dtype) {
  constexpr std::array kNames = {"float32", "float64", "float16", "bfloat16",
                                 "int32",   "int64",   "uint8",   "bool"};
  return kNames.at(static_cast<std::size_t>(dtype));
}
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

namespace detail {

ChannelGeometry channel_geometry(const TensorType& type) {
  ChannelGeometry geometry{.batch = type.shape[0], .channels = type.shape[1], .pixels = 1, .block = 1};
  for (int axis = 2; axis < type.shape.rank(); ++axis) geometry.pixels *= type.shape[axis];
  if (type.layout == Layout::channels_last) geometry.block = geometry.channels;
  if (type.layout == Layout::blocked8) geometry.block = 8;
  if (type.layout == Layout::blocked16) geometry.block = 16;
  return geometry;
}

TensorType stored_as(const TensorType& type, Layout layout) {
  if (layout == Layout::row_major || type.shape.rank() != 4) return type.with(Layout::row_major);
  const ChannelGeometry geometry = channel_geometry(type.with(layout));
  if (geometry.block == 1 || geometry.pixels == 1 || type.shape.size() == 0) {
    return type.with(Layout::row_major);
  }
  return type.with(geometry.block == geometry.channels ? Layout::channels_last : layout);
}

void check_shape(const Shape& shape) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 56U;
  std::int64_t product = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) throw Error("the shape " + to_string(shape) + " has a negative size");
    if (size > kMostElements / product)
      throw Error("the shape " + to_string(shape) + " has too many elements");
    product *= std::max<std::int64_t>(size, 1);
  }
}

std::string to_string(Layout layout) {
  constexpr std::array kNames = {"row_major", "channels_last", "blocked8", "blocked16"};
  return kNames.at(static_cast<std::size_t>(layout));
}

std::string to_string(const TensorType& type) {
  std::string text = to_string(type.dtype).append(" ").append(to_string(type.shape));
  if (type.layout != Layout::row_major) text.append(" ").append(to_string(type.layout));
  if (type.device != cpu()) text.append(" on ").append(to_string(type.device));
  return text;
}

}  // namespace detail
}  // namespace sluice
