#pragma once

#include <sluice/optim.h>

#include <cstdint>
#include <vector>

#include "train/report/console.h"

namespace sluice::training {

/// Watches the steps that a run's optimisers skip. Steps count from the start of this process.
class SkipWatch {
 public:
  /// With dynamic loss scaling (`scales_loss`), as under float16, an occasional skipped step is normal.
  SkipWatch(const std::vector<optim::Optimizer>& optimizers, const Console& console, bool scales_loss)
      : optimizers_(optimizers), console_(console), scales_loss_(scales_loss) {}

  /// Waits for the `steps` so far, and logs how many have been skipped since the last call, if any.
  void log(std::int64_t epoch, std::int64_t steps);
  /// Throws if an optimiser had skipped every step as of the last call to `log`.
  void check_learned(bool is_resumed) const;

 private:
  const std::vector<optim::Optimizer>& optimizers_;
  const Console& console_;
  bool scales_loss_;
  std::int64_t steps_ = 0;
  /// Counts the skipped steps of each optimiser.
  std::vector<std::int64_t> skipped_ = std::vector<std::int64_t>(optimizers_.size());
};

}  // namespace sluice::training
