// Declares the learning-rate schedules. Creating a schedule throws if a setting is out of range. These
// schedules have no state, so any thread may call them.
#pragma once

#include <sluice/error.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace sluice::optim {

/// Maps a step, counted from 0, to its rate. Past their ends, the schedules below keep their last rates.
///
///     optimizer.set_learning_rate(schedule(step));
using Schedule = std::function<double(std::int64_t step)>;

/// Starts at `rate`, and multiplies the rate by `factor` at each of the `milestones`.
Schedule step_decay(double rate, std::vector<std::int64_t> milestones, double factor = 0.1,
                    Where where = Where::current());

/// Follows half a cosine wave, from `rate` at step 0 to `final_rate` at step `steps`.
Schedule cosine_decay(double rate, std::int64_t steps, double final_rate = 0, Where where = Where::current());

/// Rises in `steps` equal steps to the first rate of `then`, which starts after them.
Schedule warm_up(std::int64_t steps, Schedule then, Where where = Where::current());

struct OneCycleOptions {
  /// Sets the fraction of the steps during which the rate rises.
  double rise = 0.3;
  /// These are the first and the last rate, as multiples of the peak.
  double first = 0.04;
  double last = 4e-6;
  /// Interpolates linearly instead of along half cosine waves.
  bool linear = false;
};

/// Rises to `peak` and falls again within `steps` steps, matching PyTorch's `OneCycleLR`. The momentum does
/// not change.
Schedule one_cycle(double peak, std::int64_t steps, const OneCycleOptions& options = {},
                   Where where = Where::current());

}  // namespace sluice::optim
