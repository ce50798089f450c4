#pragma once

namespace sluice {

/// Holds a size on two spatial axes: `{2, 1}`, or `2` for both.
struct Size2 {
  constexpr Size2(int both) : height(both), width(both) {}  // NOLINT(google-explicit-constructor)
  constexpr Size2(int rows, int columns) : height(rows), width(columns) {}
  friend constexpr bool operator==(Size2, Size2) = default;

  int height;
  int width;
};

/// Holds a size on three spatial axes: `{2, 1, 1}`, or `2` for all.
struct Size3 {
  constexpr Size3(int all) : depth(all), height(all), width(all) {}  // NOLINT(google-explicit-constructor)
  constexpr Size3(int planes, int rows, int columns) : depth(planes), height(rows), width(columns) {}
  friend constexpr bool operator==(Size3, Size3) = default;

  int depth;
  int height;
  int width;
};

}  // namespace sluice
