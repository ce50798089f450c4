#pragma once

#include <cstdint>
#include <functional>

#include "training/options.h"

namespace sluice::training {

struct Schedule {
  /// The learning rate of an update. Updates count from 1.
  std::function<double(std::int64_t)> rate;
  /// Whether its changes are few enough to log.
  bool logged = false;
};

/// MXNet's: the rate drops by `lr_factor` after each of `lr_step_epochs`, unless that factor is 1 or
/// more. An epoch counts as the whole batches in `examples`, whatever the data's real size.
Schedule step_schedule(const Options& options, std::int64_t examples);

/// Rises in a line to `peak` over the first quarter of the updates, then falls in a line towards 0.
Schedule one_cycle_schedule(double peak, std::int64_t updates);

}  // namespace sluice::training
