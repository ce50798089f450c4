#pragma once

#include <cstdint>
#include <vector>

#include "io/train/run.h"

namespace sluice::training::detail {

/// Watches the steps that a run's optimisers skip. Steps count from the start of this call of `fit`.
class SkipWatch {
 public:
  explicit SkipWatch(const Run& run);

  /// Waits for the `steps` so far, and logs how many have been skipped since the last call, if any.
  void log(std::int64_t epoch, std::int64_t steps);
  /// Throws if an optimiser had skipped every step as of the last call to `log`.
  void check_learned(bool is_resumed) const;

 private:
  struct Counts {
    std::int64_t at_start;
    std::int64_t at_last_log;
  };

  const Run& run_;
  /// With dynamic loss scaling, as under float16, an occasional skipped step is normal.
  bool scales_loss_;
  std::int64_t steps_ = 0;
  /// Counts the skipped steps of each optimiser.
  std::vector<Counts> skipped_;
};

}  // namespace sluice::training::detail
