// Prints an array in nested brackets.
#include <fmt/format.h>
#include <sluice/array.h>

#include <ostream>

namespace sluice {
namespace {

constexpr std::int64_t kPrintedWhole = 1000;
/// What is shown at each end of an axis of a larger array.
constexpr std::int64_t kEdge = 3;

template <typename T>
void print(std::ostream& out, const Shape& shape, int axis, std::span<const T> values) {
  if (axis == shape.rank()) {
    if constexpr (std::is_integral_v<T>) {
      out << values[0];
    } else {
      out << fmt::format("{:g}", values[0]);
    }
    return;
  }
  const std::int64_t size = shape[axis];
  const std::string separator =
      axis + 1 == shape.rank() ? ", " : ",\n" + std::string(static_cast<std::size_t>(axis) + 1, ' ');
  out << '[';
  for (std::int64_t i = 0; i < size; ++i) {
    if (i > 0) out << separator;
    if (i == kEdge && size > 2 * kEdge && shape.size() > kPrintedWhole) {
      out << "..." << separator;
      i = size - kEdge;
    }
    const std::size_t part = values.size() / static_cast<std::size_t>(size);
    print(out, shape, axis + 1, values.subspan(static_cast<std::size_t>(i) * part, part));
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Array& array) {
  if (!array.defined()) return out << "<no array>";
  if (array.is_symbolic()) return out << "<symbolic " << array.dtype() << ' ' << array.shape() << '>';
  if (array.size() == 0) return out << "[]";
  if (array.dtype() == DType::int64) {
    print<std::int64_t>(out, array.shape(), 0, array.to_vector<std::int64_t>());
  } else {
    print<float>(out, array.shape(), 0, array.to_vector<float>());
  }
  return out;
}

}  // namespace sluice
