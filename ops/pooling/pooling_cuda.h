// Each thread makes one element of the result, in memory order. The backward programs gather from
// the windows over their element, so overlapping windows need no atomics.
#pragma once

#include <cstdint>

#include "ops/core/host_device.h"
#include "ops/pooling/windows.h"
#include "ops/reduction/maximum.h"

namespace sluice::detail::cuda {

/// The images x and the pooled images y, both as [plane][row][column][lane]. That covers every layout.
struct PoolGeometry {
  PoolWindows windows;
  std::int64_t lanes;

  /// Calls `use(element of x)` for each one in the window of an element of y, in reading order.
  template <typename Use>
  SLUICE_HOST_DEVICE void visit_window(std::int64_t y_element, const Use& use) const {
    const Place at = locate(y_element, windows.rows.output, windows.columns.output);
    visit(at, windows.rows.elements_of(at.row), windows.columns.elements_of(at.column), windows.rows.input,
          windows.columns.input, use);
  }

  /// Calls `use(element of y)` for each one whose window holds an element of x.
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

struct SpreadAverages {
  PoolGeometry geometry;
  const float* dy;
  float* dx;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    float sum = 0.0F;
    geometry.visit_windows_over(element, [&](std::int64_t window) { sum += dy[window]; });
    dx[element] = sum / geometry.window_area();
  }
};

/// Finds the first maximum of x in each window. Writes `values` at that place to y if there is a y,
/// and else the place to `places`.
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

struct ReturnToMaxima {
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
