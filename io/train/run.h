#pragma once

#include <sluice/train.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "io/train/report/console.h"

namespace sluice::training::detail {

/// Returns the words by which the program's users know a setting or a member of `FitOptions`.
inline std::string spelling(const RunInfo& info, const std::string& name) {
  const auto found = info.spellings.find(name);
  return found == info.spellings.end() ? name : found->second;
}

/// Holds what all the parts of one rank's loop share.
struct Run {
  const Task& task;
  const FitOptions& options;
  const parallel::Communicator& world = options.world;
  Console console{world.rank() == 0, options.log};

  /// Returns the number of steps in the whole run, unless it stops early.
  [[nodiscard]] std::int64_t planned_steps() const {
    const std::int64_t batches = task.training.batches_per_epoch();
    // The limit leaves room for the progress bar's percentage.
    const std::int64_t all = std::min(options.epochs, INT64_MAX / 128 / batches) * batches;
    return options.max_steps > 0 ? std::min(all, options.max_steps) : all;
  }
  [[nodiscard]] std::string spell(const std::string& name) const { return spelling(options.info, name); }
  /// Returns the number by which the log and the report call an epoch. MXNet's style counts from 0.
  [[nodiscard]] std::int64_t shown_epoch(std::int64_t epoch) const {
    return options.log == LogStyle::mxnet ? epoch : epoch + 1;
  }
  /// Returns `path` on rank 0, and on the other ranks the empty path, which stands for no file.
  [[nodiscard]] std::string on_first_rank(const std::string& path) const {
    return world.rank() == 0 ? path : "";
  }
};

}  // namespace sluice::training::detail
