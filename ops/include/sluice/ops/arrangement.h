// These operators reorder, slice and join arrays. Their results are values of their own, which a later write
// to an operand does not change. A slice or a transpose is copied only when it has to be. For a view that can
// be written through, use `x(...)` from <sluice/ops/indexing.h>.
//
// A matmul, a reduction or an element-wise operator reads a slice, a transpose or a broadcast in place. It is
// copied for other operators, as an argument of a compiled function, and for a GPU's matmul if it has a step
// or gaps between its rows. `=` and `+=` on the result of `slice` do not compile, since the write would be
// lost.
#pragma once

#include <sluice/array.h>

#include <optional>
#include <vector>

namespace sluice {

/// Axis i of the result is `axes[i]` of x. With no axes, their order is reversed.
Array transpose(const Array& x, const std::vector<int>& axes = {}, Where where = Where::current());
/// Exchanges two axes, as PyTorch's `transpose` does.
Array swapaxes(const Array& x, int first, int second, Where where = Where::current());
/// Reverses the order of the elements along an axis.
Array flip(const Array& x, int axis, Where where = Where::current());
/// Moves the elements `shift` places along an axis. Those that leave one end enter at the other.
Array roll(const Array& x, std::int64_t shift, int axis, Where where = Where::current());
/// Rolls along several axes, each by its own shift.
Array roll(const Array& x, const std::vector<std::int64_t>& shifts, const std::vector<int>& axes,
           Where where = Where::current());
/// Rolls all the elements, in row-major order, and keeps the shape.
Array roll(const Array& x, std::int64_t shift, Where where = Where::current());

/// Mirrors Python's `start:stop:step`. Negative bounds count from the end. Out-of-range bounds are clamped.
struct Slice {
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};

/// `slice(x, {{1, 3}, {}, {.step = 2}})` is `x[1:3, :, ::2]`. Later axes are kept whole.
Array slice(const Array& x, const std::vector<Slice>& slices, Where where = Where::current());
/// Slices one axis.
Array slice(const Array& x, int axis, const Slice& range, Where where = Where::current());
/// Performs `target[slices] = values`, for every handle to `target`. The values are broadcast and converted.
Array& assign_slice(Array& target, const std::vector<Slice>& slices, const Array& values,
                    Where where = Where::current());

/// These join arrays along an existing axis (`concatenate`) or a new axis (`stack`), and promote their types.
Array concatenate(const std::vector<Array>& arrays, int axis = 0, Where where = Where::current());
Array stack(const std::vector<Array>& arrays, int axis = 0, Where where = Where::current());
/// Splits x along an axis into `sections` equal parts.
std::vector<Array> split(const Array& x, std::int64_t sections, int axis = 0, Where where = Where::current());
/// Splits x into parts of these sizes, which must add up to the size of the axis.
std::vector<Array> split_sizes(const Array& x, const std::vector<std::int64_t>& sizes, int axis = 0,
                               Where where = Where::current());
/// Returns one array for each index of the axis, with that axis removed.
std::vector<Array> unstack(const Array& x, int axis = 0, Where where = Where::current());

/// Repeats the whole array along each axis. The counts are aligned with the last axes.
Array tile(const Array& x, const Shape& counts, Where where = Where::current());
/// Repeats each element along an axis.
Array repeat(const Array& x, std::int64_t count, int axis, Where where = Where::current());

/// Copies the windows of `size` elements that start every `step` along an axis, as `Tensor.unfold` views
/// them. That axis then counts the windows, and a new last axis holds each one's elements.
Array unfold(const Array& x, int axis, std::int64_t size, std::int64_t step, Where where = Where::current());

/// Says how many elements to add at each end of an axis.
struct PadWidth {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// Selects the padding: a constant, the edge's value, the reflection about the edge, or the values from the
/// other end.
enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// Pads the last axes of x. `widths` has one entry for each of those axes, in order.
Array pad(const Array& x, const std::vector<PadWidth>& widths, const PadOptions& options = {},
          Where where = Where::current());

/// These zero the elements above (`tril`) or below (`triu`) diagonal `k` of the last two axes.
Array tril(const Array& x, std::int64_t k = 0, Where where = Where::current());
Array triu(const Array& x, std::int64_t k = 0, Where where = Where::current());
/// Returns diagonal `k` of a matrix or, for a vector, the square matrix that has it there and zeros
/// elsewhere.
Array diag(const Array& x, std::int64_t k = 0, Where where = Where::current());

}  // namespace sluice
