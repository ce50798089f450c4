#include "graph/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sluice::detail {
namespace {

/// Returns the minimum of the cubic with the two points' losses and slopes, clamped to an interval, or the
/// middle of that interval if the cubic has none.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double lowest, double highest) {
  const double bend = a.slope + b.slope - (3 * (a.loss - b.loss) / (a.step - b.step));
  const double root = std::copysign(std::sqrt((bend * bend) - (a.slope * b.slope)), b.step - a.step);
  const double step =
      b.step - ((b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + (2 * root)));
  return std::isnan(step) ? (lowest + highest) / 2 : std::clamp(step, lowest, highest);
}

class WolfeSearch {
 public:
  WolfeSearch(const std::function<LinePoint(double)>& evaluate, LinePoint start, double resolution)
      : evaluate_(evaluate), start_(std::move(start)), resolution_(resolution) {}

  /// Takes longer and longer steps, until one is acceptable or two enclose one that is.
  LinePoint bracket(double step) {
    LinePoint last = start_;
    while (trials_ < kMostTrials) {
      LinePoint next = trial(step);
      if (!decreases_enough(next) || (trials_ > 2 && next.loss >= last.loss)) return zoom(last, next);
      if (is_flat_enough(next)) return next;
      if (next.slope >= 0) return zoom(last, next);
      step = cubic_minimum(last, next, step + (0.01 * (step - last.step)), 10 * step);
      last = std::move(next);
    }
    return last;
  }

 private:
  static constexpr int kMostTrials = 25;

  /// Narrows an interval. Its end `best` has the lower loss.
  LinePoint zoom(LinePoint best, LinePoint other) {
    if (other.loss < best.loss) std::swap(best, other);
    bool was_near_end = false;
    while (trials_ < kMostTrials && std::abs(best.step - other.step) >= resolution_) {
      const double lowest = std::min(best.step, other.step);
      const double highest = std::max(best.step, other.step);
      const double margin = 0.1 * (highest - lowest);
      double step =
          std::isinf(other.loss) ? (lowest + highest) / 2 : cubic_minimum(best, other, lowest, highest);
      // A step near an end barely narrows the interval, so two such steps in a row are not allowed.
      const double clamped = std::clamp(step, lowest + margin, highest - margin);
      was_near_end = clamped != step && !was_near_end && step > lowest && step < highest;
      if (!was_near_end) step = clamped;

      LinePoint next = trial(step);
      if (!decreases_enough(next) || next.loss >= best.loss) {
        other = std::move(next);
        if (other.loss < best.loss) std::swap(best, other);
        continue;
      }
      if (is_flat_enough(next)) return next;
      if (next.slope * (other.step - best.step) >= 0) other = best;
      best = std::move(next);
    }
    return best;
  }

  LinePoint trial(double step) {
    ++trials_;
    return evaluate_(step);
  }

  [[nodiscard]] bool decreases_enough(const LinePoint& point) const {
    return point.loss <= start_.loss + (1e-4 * point.step * start_.slope);
  }
  [[nodiscard]] bool is_flat_enough(const LinePoint& point) const {
    return std::abs(point.slope) <= -0.9 * start_.slope;
  }

  const std::function<LinePoint(double)>& evaluate_;
  LinePoint start_;
  double resolution_;
  int trials_ = 0;
};

}  // namespace

LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& evaluate, const LinePoint& start,
                              double first_step, double resolution) {
  return WolfeSearch(evaluate, start, resolution).bracket(first_step);
}

}  // namespace sluice::detail
