#pragma once

#include <sluice/profile.h>

#include <cstdint>
#include <optional>

#include "io/train/outputs.h"
#include "io/train/run.h"
#include "io/train/trainer.h"

namespace sluice::training::detail {

/// Writes the files of `InspectOptions`. Each process writes its own profile.
/// Process 0 uses the given name, and process N inserts `.N` before the extension.
class Inspection {
 public:
  /// Throws if a file cannot be written.
  explicit Inspection(const Run& run);

  /// Steps count from 1, but a run that is resumed starts later.
  void start(std::int64_t first_step, std::int64_t last_step);
  void before_step(std::int64_t step);
  void after_step(std::int64_t step, const Trainer& trainer);
  /// Ends the profile of a run that stops early.
  void finish(std::int64_t step);

 private:
  const Run& run_;
  OutputFile trace_;
  OutputFile graph_;
  OutputFile memory_;
  std::int64_t first_step_ = 0;
  std::int64_t first_profiled_ = 0;
  std::int64_t last_profiled_ = 0;
  std::optional<Profiler> profiler_;
};

}  // namespace sluice::training::detail
