#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

namespace sluice {

/// Holds the sizes of an array's axes. A scalar has no axes.
class Shape {
 public:
  /// No array has more axes than this.
  static constexpr int kMaxRank = 8;

  Shape() = default;
  /// Throws if there are more than `kMaxRank` sizes.
  Shape(std::initializer_list<std::int64_t> sizes);
  explicit Shape(std::span<const std::int64_t> sizes);

  /// Returns the number of axes.
  [[nodiscard]] int rank() const { return rank_; }
  /// Returns the number of elements, which is the product of the sizes.
  [[nodiscard]] std::int64_t size() const;
  /// Returns the size of an axis. A negative axis counts from the end. Throws if there is no such axis.
  std::int64_t operator[](int axis) const;
  std::int64_t& operator[](int axis);
  /// Appends an axis. Throws if the shape already has `kMaxRank` axes.
  void push_back(std::int64_t size);

  /// These iterate over the sizes.
  [[nodiscard]] const std::int64_t* begin() const { return sizes_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return sizes_.data() + rank_; }
  friend bool operator==(const Shape& a, const Shape& b) {
    bool is_same = a.rank_ == b.rank_;
    for (int axis = 0; is_same && axis < a.rank_; ++axis) is_same = a.begin()[axis] == b.begin()[axis];
    return is_same;
  }

 private:
  std::array<std::int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// These format a shape as in "(128, 3)".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace sluice
