#pragma once

#include <sluice/profile.h>

#include <cstdint>
#include <fstream>
#include <functional>
#include <optional>
#include <string>

#include "training/console.h"
#include "training/trainer.h"

namespace sluice::training {

/// Writes the files of `--profile`, `--graph-dot` and `--memory-svg`. Each process has a profile, which is
/// at the name given for process 0, and has `.N` before its extension for the others.
class Inspection {
 public:
  /// Throws if a file cannot be written.
  Inspection(const Options& options, const parallel::Communicator& world, std::int64_t total_steps);

  /// Steps count from 1.
  void before_step(std::int64_t step);
  void after_step(std::int64_t step, const Trainer& trainer, const Console& console);

 private:
  /// It is tried at the start, and emptied only when there is something to put in it.
  class File {
   public:
    /// An empty path stands for no file.
    File(const char* flag, std::string path);
    [[nodiscard]] bool wanted() const { return !path_.empty(); }
    [[nodiscard]] const std::string& path() const { return path_; }
    void write(const std::function<void(std::ostream&)>& print,
               std::ios::openmode mode = std::ios::trunc) const;

   private:
    const char* flag_;
    std::string path_;
  };

  File trace_;
  File graph_;
  File memory_;
  std::int64_t first_profiled_;
  std::int64_t last_profiled_;
  std::optional<Profiler> profiler_;
};

}  // namespace sluice::training
