// Converts records to and from lines of JSON.
#pragma once

#include <sluice/train/history.h>

#include <string>
#include <vector>

namespace sluice::training::detail {

/// Returns the record's reading of that name, or null.
const Reading* find_reading(const Record& record, const std::string& name);
/// Returns the last record of a kind, or null.
const Record* last_record(const History& history, Record::Kind kind);

/// Returns the record's line in `FitOptions::metrics_file`.
std::string json_line(const Record& record);

/// `pack` serialises a whole record as one line for checkpoints, and `unpack_records` parses such lines.
std::string pack(const Record& record);
std::vector<Record> unpack_records(const std::string& lines);

}  // namespace sluice::training::detail
