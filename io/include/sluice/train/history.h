// Describes a training run, and holds what it has measured.
#pragma once

#include <sluice/error.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::training {

/// Holds the value of the loss or of a metric.
struct Reading {
  std::string name;
  double value = 0;
};

/// Holds the means over some batches, on all ranks.
struct Record {
  /// A record covers the last `FitOptions::log_every` batches, an epoch's training, or its validation.
  enum class Kind : std::uint8_t { batch, train, validation };

  /// Returns the value of "loss" or of a metric. Throws, with the names that it has, for any other name.
  [[nodiscard]] double at(const std::string& name, Where where = Where::current()) const;

  /// Says what the record covers.
  Kind kind = Kind::batch;
  /// Counts from 0.
  std::int64_t epoch = 0;
  /// Counts the steps that had been taken by the record's end.
  std::int64_t step = 0;
  /// Says how long these batches took.
  double seconds = 0;
  /// Counts their samples.
  double samples = 0;
  /// Holds the first optimiser's rate at the last step, or NaN if the task lists no optimiser.
  double learning_rate = 0;
  /// Holds the loss, followed by the metrics to which these batches added anything.
  std::vector<Reading> readings{};
  /// Counts seconds from the run's start to the record's end. A resumed run continues from its last record.
  double elapsed = 0;
};

/// Holds a run's records, including those from before it was resumed, and says how it ended.
struct History {
  /// These return "loss" or a metric from the latest epoch's training, and from the latest validation. They
  /// return NaN if there has been none, and throw for an unknown name.
  [[nodiscard]] double training(const std::string& name = "loss", Where where = Where::current()) const;
  [[nodiscard]] double validation(const std::string& name = "loss", Where where = Where::current()) const;
  /// Returns "loss" or a metric from every record of one kind that has it, in order.
  [[nodiscard]] std::vector<double> curve(Record::Kind kind, const std::string& name = "loss") const;

  /// Holds the records in the order in which they were made.
  std::vector<Record> records{};
  /// Under `EarlyStopping`, holds the epoch, counted from 0, that had the best validation.
  std::optional<std::int64_t> best_epoch{};
  /// Is true if a callback or `EarlyStopping` ended the run.
  bool stopped_early = false;
  /// Holds the signal that ended the run, or 0. See `CheckpointOptions::exit_on_signal`.
  int signal = 0;
};

/// Holds a hyperparameter, or a flag's value, as text.
struct Setting {
  /// These name the setting and give its value.
  std::string name;
  std::string value;
  /// Is true if the value is not the default. The report lists such settings first.
  bool changed = true;
  /// Is true if the setting affects the weights, so that resuming with another value gets a warning.
  bool affects_weights = true;
};

/// Tells the log, the report and the checkpoints about the program that trains. All of it is optional.
struct RunInfo {
  /// Names the program.
  std::string program{};
  /// Lists the settings that the report shows, and that the checkpoints and the JSON lines store.
  std::vector<Setting> settings{};
  /// Gives the words by which the program's users know its settings and the members of `FitOptions`, for
  /// messages: `{{"checkpoints.resume", "--resume"}}`.
  std::map<std::string, std::string> spellings{};
  /// Is logged first, once the options have been checked.
  std::string first_line{};
  /// Counts the seconds that the program ran before `fit`, which `Record::elapsed` then includes.
  double seconds_before = 0;
};

}  // namespace sluice::training
