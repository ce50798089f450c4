// These operators pool and resize x (N, C, ...) over its last axes.
#pragma once

#include <sluice/array.h>
#include <sluice/ops/sizes.h>

#include <optional>

namespace sluice {

template <typename Size>
struct PoolOptions {
  Size window = 2;
  /// The stride defaults to the window's size.
  std::optional<Size> stride{};
  /// The padding is added on each side, and must be less than the window.
  Size padding = 0;
  /// Keeps a last window that runs past the padding, if it starts before the input's end.
  bool ceil_mode = false;
  /// If this is set, an average counts the padding as zeros. Otherwise it excludes the padding.
  bool count_padding = true;
};
using Pool1dOptions = PoolOptions<int>;
using Pool2dOptions = PoolOptions<Size2>;
using Pool3dOptions = PoolOptions<Size3>;

/// These return the maximum of each window, and ignore the padding. The gradient goes to the first maximum.
Array max_pool1d(const Array& x, const Pool1dOptions& options = {}, Where where = Where::current());
Array max_pool2d(const Array& x, const Pool2dOptions& options = {}, Where where = Where::current());
Array max_pool3d(const Array& x, const Pool3dOptions& options = {}, Where where = Where::current());

/// These return the mean of each window.
Array avg_pool1d(const Array& x, const Pool1dOptions& options = {}, Where where = Where::current());
Array avg_pool2d(const Array& x, const Pool2dOptions& options = {}, Where where = Where::current());
Array avg_pool3d(const Array& x, const Pool3dOptions& options = {}, Where where = Where::current());

/// Returns the mean of each channel, as (N, C, 1, 1).
Array global_avg_pool2d(const Array& x, Where where = Where::current());

/// These pool the last axes down to `sizes`. Window i of m runs from ⌊i·n / m⌋ to ⌈(i + 1)·n / m⌉.
Array adaptive_avg_pool(const Array& x, const Shape& sizes, Where where = Where::current());
Array adaptive_max_pool(const Array& x, const Shape& sizes, Where where = Where::current());

/// Selects the nearest pixel, or linear interpolation along each axis.
enum class Interpolation : std::uint8_t { nearest, linear };

struct ResizeOptions {
  Interpolation mode = Interpolation::linear;
  /// In `linear` mode, this aligns the centres of the corner pixels instead of their outer edges.
  bool align_corners = false;
};

/// Resamples the last axes to `sizes`, as PyTorch's `interpolate` does. It does not antialias.
Array resize(const Array& x, const Shape& sizes, const ResizeOptions& options = {},
             Where where = Where::current());

struct GridSampleOptions {
  /// Selects how a point between pixels is interpolated.
  enum class Mode : std::uint8_t { linear, nearest, cubic };
  /// Says what lies outside the image. A nearest pixel is chosen before it is reflected, which decides ties.
  enum class Padding : std::uint8_t { zeros, border, reflection };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  /// −1 and 1 are the centres of the outer pixels, instead of their edges.
  bool align_corners = false;
};

/// Reads x (N, C, height, width) at the points of `grid` (N, rows, columns, 2), and returns (N, C, rows,
/// columns). A point has its horizontal coordinate first, and each runs from −1 to 1. One or three spatial
/// axes work alike.
Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options = {},
                  Where where = Where::current());

}  // namespace sluice
