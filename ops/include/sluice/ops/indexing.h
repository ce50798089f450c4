// Indexing, and the operators that read and write at an array of indices.
//
// `x(...)` is NumPy's `x[...]`. Its indices are integers, `Slice`s, `ellipsis`, `newaxis`, arrays of
// integers, and masks of booleans. A negative index counts from the end. An integer that is out of range
// throws. One in an array fails the operator, and the next wait throws an error that names it.
//
// A write costs what it writes. Only one into an image that a convolution has left in another layout, or
// through a reshape of a strided view, costs the whole array.
#pragma once

#include <sluice/operand.h>
#include <sluice/ops/arrangement.h>

#include <concepts>
#include <memory>
#include <span>

namespace sluice {

/// `ellipsis` stands for all the axes that the other indices leave, as `...` does in NumPy.
inline constexpr struct Ellipsis {
} ellipsis;
/// `newaxis` adds an axis of size 1.
inline constexpr struct NewAxis {
} newaxis;

namespace detail {

/// One index of `x(...)`. It is only ever made implicitly, and also carries the line of the call.
struct AxisIndex {
  enum class Kind : std::uint8_t { integer, slice, ellipsis, new_axis, array };

  Kind kind;
  Where where;
  Slice slice{};
  Array array{};
};

// NOLINTBEGIN(google-explicit-constructor)
struct BasicIndex : AxisIndex {
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  BasicIndex(Integer index, Where at = Where::current())
      : AxisIndex{Kind::integer, at, {.start = static_cast<std::int64_t>(index)}} {}
  BasicIndex(const Slice& range, Where at = Where::current()) : AxisIndex{Kind::slice, at, range} {}
  BasicIndex(Ellipsis /*all*/, Where at = Where::current()) : AxisIndex{Kind::ellipsis, at} {}
  BasicIndex(NewAxis /*one*/, Where at = Where::current()) : AxisIndex{Kind::new_axis, at} {}
};

struct ArrayIndex : AxisIndex {
  template <std::convertible_to<Array> Indices>
  ArrayIndex(const Indices& indices, Where at = Where::current())
      : AxisIndex{Kind::array, at, {}, static_cast<Array>(indices)} {}
};
// NOLINTEND(google-explicit-constructor)

template <typename Index>
AxisIndex axis_index(const Index& index) {
  static_assert(std::convertible_to<Index, BasicIndex> || std::convertible_to<Index, Array>,
                "an index is an integer, a Slice, ellipsis, newaxis, or an Array of integers or booleans");
  return std::conditional_t<std::convertible_to<Index, Array>, ArrayIndex, BasicIndex>(index);
}

Array indexed_view(const Array& x, std::initializer_list<AxisIndex> indices);
class Selection;

}  // namespace detail

/// The result of indexing without arrays. It is a view: a write to it, or to any `Array` that is a copy of
/// this handle, reaches the indexed array, and shows in every other view of that.
class ArrayView : public Array {
 public:
  ArrayView(Array view) : Array(std::move(view)) {}  // NOLINT(google-explicit-constructor)

  /// `x(...) = values` writes them, broadcast and converted. As for any `Array`, `=` on a variable only
  /// rebinds it.
  void operator=(const Operand& values) &&;  // NOLINT(misc-unconventional-assign-operator)
  /// These write through the view, whether it is a variable or a temporary.
  ArrayView& assign(const Operand& values);
  ArrayView& operator+=(const Operand& values);
  ArrayView& operator-=(const Operand& values);
  ArrayView& operator*=(const Operand& values);
  ArrayView& operator/=(const Operand& values);

  ArrayView(const ArrayView&) = default;
  ArrayView(ArrayView&&) = default;
  ArrayView& operator=(const ArrayView&) & = default;
  ArrayView& operator=(ArrayView&&) & = default;
  ~ArrayView() = default;
};

/// The result of indexing with arrays or masks. As a value it is a copy, and converts to an `Array`. On the
/// left of `=`, `+=` or their kin it writes into the indexed array. Of several values for one element, the
/// last stays.
///
/// The size of what a mask selects depends on its values. So reading through a mask waits, and is an error in
/// a graph. Writing does neither if the mask is the only array and all that it selects get the same values.
class ArraySelection {
 public:
  ArraySelection(const Array& x, std::initializer_list<detail::AxisIndex> indices);

  /// These return a copy of the selected elements.
  [[nodiscard]] const Array& values() const;
  operator Array() const { return values(); }  // NOLINT(google-explicit-constructor)

  /// These are as in `Array`.
  [[nodiscard]] const Shape& shape() const { return values().shape(); }
  [[nodiscard]] int rank() const { return values().rank(); }
  [[nodiscard]] std::int64_t size() const { return values().size(); }
  [[nodiscard]] DType dtype() const { return values().dtype(); }
  [[nodiscard]] Device device() const { return values().device(); }
  void wait(Where where = Where::current()) const { values().wait(where); }
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector(Where where = Where::current()) const {
    return values().to_vector<T>(where);
  }
  template <Element T>
  [[nodiscard]] T item(Where where = Where::current()) const {
    return values().item<T>(where);
  }
  /// Indexes the selected elements. The result is const, since a write to it would reach only the copy.
  template <typename... Indices>
  const Array operator()(const Indices&... indices) const {  // NOLINT(readability-const-return-type)
    return values()(indices...);
  }

  /// These write into the indexed array.
  void operator=(const Operand& values) &&;  // NOLINT(misc-unconventional-assign-operator)
  void operator+=(const Operand& values) &&;
  void operator-=(const Operand& values) &&;
  void operator*=(const Operand& values) &&;
  void operator/=(const Operand& values) &&;

  ArraySelection(const ArraySelection&) = default;
  ArraySelection& operator=(const ArraySelection&) & = default;
  ~ArraySelection() = default;

 private:
  std::shared_ptr<detail::Selection> selection_;
};

template <typename... More>
auto Array::operator()(const detail::BasicIndex& first, const More&... more) const {
  if constexpr ((std::convertible_to<More, Array> || ...)) {
    return ArraySelection(*this, {first, detail::axis_index(more)...});
  } else {
    return ArrayView(detail::indexed_view(*this, {first, detail::axis_index(more)...}));
  }
}

template <typename... More>
ArraySelection Array::operator()(const detail::ArrayIndex& first, const More&... more) const {
  return {*this, {first, detail::axis_index(more)...}};
}

/// Gathers along an axis. In the result, the axes of `indices` replace that axis.
Array take(const Array& x, const Array& indices, int axis = 0, Where where = Where::current());
/// Selects one index, and drops the axis.
Array take(const Array& x, std::int64_t index, int axis = 0, Where where = Where::current());

/// Gathers elements: along axis 1, result[i][j] = x[i][indices[i][j]]. `x` and `indices` have the same rank,
/// and broadcast on the other axes.
Array take_along_axis(const Array& x, const Array& indices, int axis, Where where = Where::current());
/// Scatters into a copy of x: along axis 1, result[i][indices[i][j]] = values[i][j]. The indices and the
/// values are broadcast. If several values go to one position, the last one wins.
Array put_along_axis(const Array& x, const Array& indices, const Array& values, int axis,
                     Where where = Where::current());
/// Works like `put_along_axis`, but adds the values (scatter-add), in the same order on every run.
Array add_along_axis(const Array& x, const Array& indices, const Array& values, int axis,
                     Where where = Where::current());

/// Looks up rows of `table` (count, width). The result has the shape of `indices`, followed by `width`. No
/// index may be negative.
Array embedding(const Array& indices, const Array& table, Where where = Where::current());
/// Adds a last axis of `classes`, with a 1 at each index. No index may be negative.
Array one_hot(const Array& indices, std::int64_t classes, DType dtype = DType::float32,
              Where where = Where::current());

}  // namespace sluice
