// Prints an array in nested brackets, with its columns aligned.
#include <fmt/format.h>
#include <sluice/ops/arrangement.h>

#include <algorithm>
#include <locale>
#include <ostream>
#include <sstream>

#include "ops/core/array_data.h"

namespace sluice {
namespace {

constexpr std::int64_t kPrintedWhole = 1000;
/// For a larger array, this many elements are shown at each end of an axis.
constexpr std::int64_t kEdge = 3;

template <typename T>
std::vector<std::string> formatted(const Array& array) {
  std::vector<std::string> cells;
  for (const T value : array.to_vector<T>()) cells.push_back(fmt::format("{}", value));
  return cells;
}

/// Formats in the precision and notation of `style`, but not its locale, whose commas look like separators.
std::vector<std::string> formatted_floats(const Array& array, const std::ios_base& style) {
  std::ostringstream cell;
  cell.imbue(std::locale::classic());
  cell.precision(style.precision());
  cell.setf(style.flags(), std::ios_base::floatfield);
  std::vector<std::string> cells;
  for (const double value : array.to_vector<double>()) {
    cell.str({});
    cell << value;
    cells.push_back(cell.str());
  }
  return cells;
}

class Printer {
 public:
  /// Fetches only the values that it shows.
  Printer(const Array& array, const std::ios_base& style) : whole_(array.shape()) {
    Array shown = detail::alias_of(array);
    for (int axis = 0; axis < whole_.rank(); ++axis) {
      if (is_cut(axis))
        shown = concatenate({slice(shown, axis, {0, kEdge}), slice(shown, axis, {-kEdge})}, axis);
    }
    if (is_floating(array.dtype())) {
      cells_ = formatted_floats(shown, style);
    } else {
      cells_ = array.dtype() == DType::boolean ? formatted<bool>(shown) : formatted<std::int64_t>(shown);
    }
    for (const std::string& cell : cells_) width_ = std::max(width_, whole_.rank() > 1 ? cell.size() : 0);
  }

  void print(std::ostream& out, int axis) {
    if (axis == whole_.rank()) {
      out << fmt::format("{:>{}}", cells_[next_++], width_);
      return;
    }
    const std::string separator =
        axis + 1 == whole_.rank() ? ", " : ",\n" + std::string(static_cast<std::size_t>(axis) + 1, ' ');
    out << '[';
    for (std::int64_t i = 0; i < (is_cut(axis) ? 2 * kEdge : whole_[axis]); ++i) {
      if (i > 0) out << separator;
      if (i == kEdge && is_cut(axis)) out << "..." << separator;
      print(out, axis + 1);
    }
    out << ']';
  }

 private:
  [[nodiscard]] bool is_cut(int axis) const {
    return whole_.size() > kPrintedWhole && whole_[axis] > 2 * kEdge;
  }

  Shape whole_;
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Array& array) {
  if (!array.defined()) return out << "<no array>";
  if (array.is_symbolic()) return out << "<symbolic " << array.dtype() << ' ' << array.shape() << '>';
  if (array.size() == 0) return out << "[]";
  Printer(array, out).print(out, 0);
  return out;
}

}  // namespace sluice
