#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/error.h>
#include <sluice/shape.h>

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
  std::uint64_t product = 1;  // unsigned, as a shape that no array has yet may overflow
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

}  // namespace sluice
