#pragma once

#include <sluice/array.h>

#include <functional>

namespace sluice::detail {

/// Describes the loss at some distance along a line. If the loss or its gradient is not finite there, the
/// loss is +∞.
struct LinePoint {
  double step;
  double loss;
  /// This is the derivative of the loss along the line.
  double slope;
  Array gradient;
};

/// Searches for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6,
/// with PyTorch's constants). `start` is at step 0, with a negative slope. If no such step turns up in 25
/// trials, or before they are closer than `resolution`, it returns the best point, which may be `start`.
LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& evaluate, const LinePoint& start,
                              double first_step, double resolution);

}  // namespace sluice::detail
