#pragma once

#include <cstdint>
#include <string>

#include "io/train/outputs.h"
#include "io/train/report/report.h"
#include "io/train/run.h"
#include "io/train/trainer.h"

namespace sluice::training::detail {

/// Keeps a run's history, and tells it in the log and, on rank 0, in the JSON lines and the report.
class Journal {
 public:
  /// Throws if a file cannot be written, and otherwise logs the run's first lines.
  explicit Journal(Run& run);

  /// Returns the serialised records so far, for a checkpoint to save and restore.
  std::string& packed() { return packed_; }
  /// Restarts both files with the records that were restored, in a run that has taken so many steps.
  void start(std::int64_t steps);

  /// Records the trainer's memory plan. Call it after the first step.
  void add_plan(const Trainer& trainer);
  /// `index` is the batch's position in its epoch.
  void add_batches(const Record& record, std::int64_t index);
  /// Records an epoch's training or validation.
  void add_pass(const Record& record);
  /// Logs the epoch's line, in the plain style, unless that has been done. Call it once both passes are over.
  void end_epoch(bool is_last);
  /// Logs a validation that precedes the first step, and is not part of the history.
  void log_baseline(const Record& record) const;

  /// Brings the report up to date, if it is at least so many seconds old.
  void update_report(std::int64_t steps, double least_age);
  /// Writes the report of a run that has ended, with the error that ended it, if any.
  void finish_report(std::int64_t steps, const std::string& failure = "");

  /// See `Record::elapsed`.
  [[nodiscard]] double elapsed() const { return elapsed_before_ + since_start_.seconds(); }
  History& history() { return history_; }

 private:
  [[nodiscard]] bool is_mxnet() const { return run_.options.log == LogStyle::mxnet; }
  void keep(const Record& record);
  void write_report(std::int64_t steps);

  Run& run_;
  Stopwatch since_start_;
  double elapsed_before_;
  OutputFile metrics_;
  OutputFile report_;
  History history_;
  RunFacts facts_;
  std::string packed_;
  Stopwatch since_line_;
  Stopwatch since_report_;
  /// Holds the figures of the current epoch's passes, until they are logged in one line.
  std::string epoch_line_;
  std::int64_t epoch_lines_ = 0;
};

}  // namespace sluice::training::detail
