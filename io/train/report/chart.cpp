#include "io/train/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace sluice::training::detail {
namespace {

// These are the edges of the plot area, in a picture of 400 by 240. Long labels move its left edge.
constexpr std::size_t kLeastLeft = 48;
constexpr std::size_t kDigitWidth = 8;
constexpr double kRight = 380;
constexpr double kTop = 10;
constexpr double kBottom = 200;
constexpr std::size_t kMaxPoints = 300;
constexpr std::size_t kMaxDots = 40;

/// Larger values would overflow an axis.
bool is_drawable(const Point& point) { return std::abs(point.y) < 1e200; }

struct Axis {
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<double> ticks{};

  /// Maps a value to its position on the axis, from 0 at `low` to 1 at `high`.
  [[nodiscard]] double share(double value) const {
    return logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  }
};

/// Returns the smallest step, 1, 2 or 5 times a power of ten, that cuts `span` into five parts or fewer.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  for (const double factor : {1, 2, 5}) {
    if (span <= 5 * factor * power) return factor * power;
  }
  return 10 * power;
}

Axis step_axis(double steps) {
  Axis axis{.high = std::max(steps, 1.0)};
  const double step = std::max(round_step(axis.high), 1.0);
  for (int i = 0; i * step <= axis.high; ++i) axis.ticks.push_back(i * step);
  return axis;
}

Axis value_axis(const std::vector<Curve>& curves, bool from_zero) {
  double low = from_zero ? 0 : std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();
  for (const Curve& curve : curves) {
    for (const Point& point : curve.points) {
      if (!is_drawable(point)) continue;
      low = std::min(low, point.y);
      high = std::max(high, point.y);
    }
  }
  if (high < low) return {};
  Axis axis{.logarithmic = low > 0 && high > 30 * low};
  if (axis.logarithmic) {
    const double first = std::floor(std::log10(low));
    const double stride = std::ceil((std::log10(high) - first) / 5);
    for (int i = 0; i == 0 || axis.ticks.back() < high; ++i)
      axis.ticks.push_back(std::pow(10, first + (i * stride)));
  } else {
    const double step = round_step(high == 0 && low == 0 ? 1 : std::max(high - low, std::abs(high) / 100));
    const double first = std::floor(low / step);
    for (int i = 0; i < 2 || axis.ticks.back() < high; ++i) axis.ticks.push_back((first + i) * step);
  }
  axis.low = axis.ticks.front();
  axis.high = axis.ticks.back();
  return axis;
}

/// Downsamples a curve by averaging runs of neighbouring points.
std::vector<Point> thinned(const std::vector<Point>& points) {
  const std::size_t run = (points.size() + kMaxPoints - 1) / kMaxPoints;
  std::vector<Point> means;
  for (std::size_t first = 0; first < points.size(); first += run) {
    const std::size_t count = std::min(run, points.size() - first);
    Point& mean = means.emplace_back();
    for (std::size_t i = first; i < first + count; ++i) {
      mean.x += points[i].x / static_cast<double>(count);
      mean.y += points[i].y / static_cast<double>(count);
    }
  }
  return means;
}

std::string tick_label(double value) {
  const double size = std::abs(value);
  if (size < 1e4 || size >= 1e9) return size < 1e4 ? format_number(value) : fmt::format("{:.4g}", value);
  return size < 1e6 ? format_number(value / 1e3) + "k" : format_number(value / 1e6) + "M";
}

}  // namespace

std::string format_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (!(std::abs(value) >= 1000 && std::abs(value) < 1e12)) return fmt::format("{:.4g}", value);
  std::string digits = fmt::format("{:.0f}", std::abs(value));
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(static_cast<std::size_t>(at), ",");
  return (value < 0 ? "-" : "") + digits;
}

std::string format_figure(double value) {
  return std::abs(value) < 999.9 ? fmt::format("{:#.4g}", value) : format_number(value);
}

std::string format_seconds(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.{}f} ms", seconds * 1000, seconds < 0.01 ? 1 : 0);
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.1f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string draw_chart(std::vector<Curve> curves, double steps, bool from_zero) {
  for (Curve& curve : curves) curve.points = thinned(curve.points);
  const Axis across = step_axis(steps);
  const Axis up = value_axis(curves, from_zero);
  std::size_t margin = kLeastLeft;
  for (const double tick : up.ticks) margin = std::max(margin, (tick_label(tick).size() + 1) * kDigitWidth);
  const auto left = static_cast<double>(margin);
  const auto x = [&](double step) { return left + ((kRight - left) * across.share(step)); };
  const auto y = [&](double value) { return kBottom - ((kBottom - kTop) * up.share(value)); };

  std::string svg = "<svg class=\"chart\" viewBox=\"0 0 400 240\">\n";
  const auto label = [&](double at_x, double at_y, const char* anchor, const std::string& words) {
    svg += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", at_x, at_y, anchor,
                       words);
  };
  for (const double tick : up.ticks) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", left, y(tick), kRight);
    label(left - 7, y(tick) + 4, "end", tick_label(tick));
  }
  for (const double tick : across.ticks) {
    svg += fmt::format(R"(<path class="grid" d="M{:.1f} {}v5"/>)", x(tick), kBottom);
    label(x(tick), kBottom + 18, "middle", tick_label(tick));
  }
  bool has_gaps = false;
  for (const Curve& curve : curves) {
    const bool dotted = curve.dotted && curve.points.size() <= kMaxDots;
    std::string line;
    std::string marks;
    for (std::size_t i = 0; i < curve.points.size(); ++i) {
      const Point& point = curve.points[i];
      if (!is_drawable(point)) {
        has_gaps = true;
        if (!line.empty()) marks += fmt::format(R"(<polyline points="{}"/>)", std::exchange(line, {}));
        marks += fmt::format(R"(<path class="gap" d="M{:.1f} {}l6 6m0 -6l-6 6"/>)", x(point.x) - 3, kTop - 3);
        continue;
      }
      const bool is_alone =
          line.empty() && (i + 1 == curve.points.size() || !is_drawable(curve.points[i + 1]));
      line += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
      if (!dotted && !is_alone) continue;
      marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"><title>{} at step {}</title></circle>)",
                           x(point.x), y(point.y), curve.dotted ? 3 : 2, format_number(point.y),
                           format_number(point.x));
    }
    svg += fmt::format("<g class=\"{}\">{}<polyline points=\"{}\"/></g>\n", curve.style, marks, line);
  }
  label((left + kRight) / 2, kBottom + 35, "middle",
        fmt::format("step{}{}", up.logarithmic ? " (y is logarithmic)" : "",
                    has_gaps ? "; &#215; marks what is not finite" : ""));
  return svg + "</svg>\n";
}

}  // namespace sluice::training::detail
