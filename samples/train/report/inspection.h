#pragma once

#include <sluice/profile.h>

#include <cstdint>
#include <optional>

#include "train/files.h"
#include "train/report/console.h"
#include "train/trainer.h"

namespace sluice::training {

/// Writes the files of `--profile`, `--graph-dot` and `--memory-svg`. Each process writes its own profile.
/// Process 0 uses the given name, and process N inserts `.N` before the extension.
class Inspection {
 public:
  /// Throws if a file cannot be written.
  Inspection(const Options& options, const parallel::Communicator& world);

  /// Steps count from 1, but a run that is resumed starts later.
  void start(std::int64_t first_step, std::int64_t last_step);
  void before_step(std::int64_t step);
  void after_step(std::int64_t step, const Trainer& trainer, const Console& console);

 private:
  OutputFile trace_;
  OutputFile graph_;
  OutputFile memory_;
  int profile_steps_;
  std::int64_t first_step_ = 0;
  std::int64_t first_profiled_ = 0;
  std::int64_t last_profiled_ = 0;
  std::optional<Profiler> profiler_;
};

}  // namespace sluice::training
