// Each thread computes one element of the result, in memory order. The backward programs gather from the
// windows that contain their element, so overlapping windows need no atomics.
#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"
#include "ops/pooling/windows.h"
#include "ops/reduction/maximum.h"

namespace sluice::detail::cuda {

/// Views the input x and the pooled output y as [plane][row][column][lane], which covers every layout.
struct PoolGeometry {
  PoolWindows windows;
  std::int64_t lanes;

  /// Calls `use(offset in x)` for each element in the window of `y_element`, in row-major order.
  template <typename Use>
  SLUICE_HOST_DEVICE void visit_window(std::int64_t y_element, const Use& use) const {
    const Place at = locate(y_element, windows.rows.output, windows.columns.output);
    visit(at, windows.rows.elements_of(at.row), windows.columns.elements_of(at.column), windows.rows.input,
          windows.columns.input, use);
  }

  /// Calls `use(offset in y)` for each output whose window contains `x_element`.
  template <typename Use>
  SLUICE_HOST_DEVICE void visit_windows_over(std::int64_t x_element, const Use& use) const {
    const Place at = locate(x_element, windows.rows.input, windows.columns.input);
    visit(at, windows.rows.windows_over(at.row), windows.columns.windows_over(at.column), windows.rows.output,
          windows.columns.output, use);
  }

  [[nodiscard]] SLUICE_HOST_DEVICE float window_area() const {
    return static_cast<float>(windows.rows.window * windows.columns.window);
  }

 private:
  struct Place {
    std::int64_t plane;
    std::int64_t row;
    std::int64_t column;
    std::int64_t lane;
  };

  [[nodiscard]] SLUICE_HOST_DEVICE Place locate(std::int64_t element, std::int64_t height,
                                                std::int64_t width) const {
    const std::int64_t pixel = element / lanes;
    const std::int64_t line = pixel / width;
    return {line / height, line % height, pixel % width, element % lanes};
  }

  template <typename Use>
  SLUICE_HOST_DEVICE void visit(const Place& at, IndexRange rows, IndexRange columns, std::int64_t height,
                                std::int64_t width, const Use& use) const {
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const std::int64_t line = ((at.plane * height) + row) * width;
      for (std::int64_t column = columns.begin; column < columns.end; ++column) {
        use(((line + column) * lanes) + at.lane);
      }
    }
  }
};

struct AverageWindows {
  PoolGeometry geometry;
  const float* x;
  float* y;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    float sum = 0.0F;
    geometry.visit_window(element, [&](std::int64_t member) { sum += x[member]; });
    y[element] = sum / geometry.window_area();
  }
};

struct AvgPoolBackward {
  PoolGeometry geometry;
  const float* dy;
  float* dx;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    float sum = 0.0F;
    geometry.visit_windows_over(element, [&](std::int64_t window) { sum += dy[window]; });
    dx[element] = sum / geometry.window_area();
  }
};

/// Finds the first maximum of x in each window. If y is not null, copies the element of `values` at that
/// position to y. Otherwise writes the position to `places`.
struct TakeMaxima {
  PoolGeometry geometry;
  const float* x;
  const float* values;
  float* y;
  std::int64_t* places;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    std::int64_t place = -1;
    float maximum = 0.0F;
    geometry.visit_window(element, [&](std::int64_t member) {
      const float candidate = x[member];
      if (place >= 0 && !beats(candidate, maximum)) return;
      place = member;
      maximum = candidate;
    });
    if (y != nullptr) {
      y[element] = values[place];
    } else {
      places[element] = place;
    }
  }
};

struct MaxPoolBackward {
  PoolGeometry geometry;
  const std::int64_t* places;
  const float* dy;
  float* dx;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    float sum = 0.0F;
    geometry.visit_windows_over(element, [&](std::int64_t window) {
      if (places[window] == element) sum += dy[window];
    });
    dx[element] = sum;
  }
};

}  // namespace sluice::detail::cuda
