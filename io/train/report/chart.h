#pragma once

#include <string>
#include <vector>

namespace sluice::training::detail {

struct Point {
  double x = 0;
  double y = 0;
};

struct Curve {
  /// Names the CSS class that styles the curve.
  std::string style;
  /// The points are sorted by x. One that is not finite breaks the line, and gets a cross at the top.
  std::vector<Point> points{};
  /// If this is set, each point gets a dot, as long as there are few points.
  bool dotted = false;
};

/// Returns an SVG chart whose x axis runs from 0 to `steps`. The y axis includes 0 if `from_zero` is set, and
/// is otherwise logarithmic if the values span a factor of 30. A long curve is downsampled by averaging.
std::string draw_chart(std::vector<Curve> curves, double steps, bool from_zero);

/// Formats with four significant digits, or all digits before the point, with commas: "0.8125", "12,480".
std::string format_number(double value);
/// Formats a measured figure likewise, but keeps its trailing zeros: "0.5000".
std::string format_figure(double value);
/// Formats a duration, as in "12 ms", "3.5 s" or "2.1 h".
std::string format_seconds(double seconds);

}  // namespace sluice::training::detail
