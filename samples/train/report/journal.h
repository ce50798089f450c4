#pragma once

#include <string>

#include "train/files.h"
#include "train/program.h"
#include "train/report/history.h"
#include "train/trainer.h"

namespace sluice::training {

/// Reports a run's progress in the log and, on rank 0, in the files of `--metrics` and `--report`.
class Journal {
 public:
  /// Throws if a file cannot be written or is another run's, and otherwise logs the run's first lines.
  Journal(const Run& run, const Task& task, std::int64_t total_steps);

  /// Returns the serialised records so far, for a checkpoint to save and restore.
  std::string& packed() { return packed_; }
  /// Restarts both files with the records that were restored. Those records are dropped if they do not have
  /// the same readings as `usual`.
  void start(const std::vector<Reading>& usual);

  /// Records the trainer's memory plan. Call it after the first step.
  void add_plan(const Trainer& trainer);
  /// `index` is the batch's position in its epoch.
  void add_batches(const Record& record, std::int64_t index);
  /// Records an epoch's training or validation.
  void add_pass(const Record& record);
  /// Logs a validation that precedes the first step, and is not part of the history.
  void log_baseline(const Record& record) const;
  /// Brings the HTML report up to date.
  void write_report(const std::string& failure = "");

  /// See `Record::elapsed`.
  [[nodiscard]] double elapsed() const { return elapsed_before_ + since_start_.seconds(); }
  [[nodiscard]] const History& history() const { return history_; }

 private:
  void keep(const Record& record);

  const Console& console_;
  bool logs_elapsed_;
  Stopwatch since_start_;
  double elapsed_before_ = 0;
  OutputFile metrics_;
  OutputFile report_;
  History history_;
  std::string packed_;
};

}  // namespace sluice::training
