// Records what a run has measured, for `--metrics` and `--report`.
#pragma once

#include <sluice/memory.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "train/files.h"
#include "train/flags/flags.h"

namespace sluice::training {

struct Reading {
  std::string name;
  double value = 0;
};

/// Holds the means over some batches.
struct Record {
  /// A record covers the batches between two log lines, an epoch's training, or its validation.
  enum class Kind : std::uint8_t { batch, train, validation };

  Kind kind = Kind::batch;
  std::int64_t epoch = 0;
  /// Counts the steps that had been taken.
  std::int64_t step = 0;
  double seconds = 0;
  /// Counts the samples of all ranks.
  double samples = 0;
  double learning_rate = 0;
  /// Holds the loss, followed by the metrics.
  std::vector<Reading> readings{};
  /// Counts seconds from program start to the record's end. A resumed run continues from its last record.
  double elapsed = 0;
};

struct History {
  std::string program{};
  std::string model{};
  std::int64_t parameters = 0;
  /// Says where the run took place, as in "cpu" or "2 ranks".
  std::string place{};
  std::vector<Setting> settings{};
  std::int64_t total_steps = 0;
  std::vector<Record> records{};
  /// An eager step has neither a memory plan nor its picture.
  std::optional<MemoryPlan> memory{};
  std::string memory_svg{};
  /// Holds the error that ended the run, if any.
  std::string failure{};
};

/// Empties the file, and writes a JSON line that describes the run.
void start_json_lines(const OutputFile& file, const History& history);
void append_json_line(const OutputFile& file, const Record& record);

/// `pack` serialises a whole record as one line for checkpoints, and `unpack_records` parses such lines.
std::string pack(const Record& record);
std::vector<Record> unpack_records(const std::string& lines);

}  // namespace sluice::training
