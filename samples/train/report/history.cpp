#include "train/report/history.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <sstream>

#include "train/report/json.h"

namespace sluice::training {
namespace {

using Json = nlohmann::ordered_json;

void write_line(const OutputFile& file, const Json& line, std::ios::openmode mode) {
  file.write([&](std::ostream& out) { out << json_text(line) << '\n'; }, mode);
}

}  // namespace

void start_json_lines(const OutputFile& file, const History& history) {
  Json line = {{"event", "start"},
               {"program", history.program},
               {"model", history.model},
               {"parameters", history.parameters},
               {"steps", history.total_steps}};
  for (const Setting& setting : history.settings) line["flags"][setting.name] = setting.value;
  write_line(file, line, std::ios::trunc);
}

void append_json_line(const OutputFile& file, const Record& record) {
  constexpr std::array kEvents{"batch", "train", "validation"};
  Json line = {{"event", kEvents.at(static_cast<std::size_t>(record.kind))},
               {"epoch", record.epoch},
               {"step", record.step}};
  for (const Reading& reading : record.readings) line[reading.name] = reading.value;
  line["learning_rate"] = record.learning_rate;
  line["seconds"] = record.seconds;
  line["samples_per_second"] = record.samples / record.seconds;
  line["elapsed"] = record.elapsed;
  write_line(file, line, std::ios::app);
}

std::string pack(const Record& record) {
  Json readings = Json::object();
  for (const Reading& reading : record.readings) readings[reading.name] = reading.value;
  const Json line{record.kind,    record.epoch,         record.step, record.seconds,
                  record.samples, record.learning_rate, readings,    record.elapsed};
  return line.dump() + '\n';
}

std::vector<Record> unpack_records(const std::string& lines) {
  std::vector<Record> records;
  std::istringstream text(lines);
  for (std::string line; std::getline(text, line);) {
    const Json row = Json::parse(line);
    Record& record = records.emplace_back(Record{.kind = row.at(0),
                                                 .epoch = row.at(1),
                                                 .step = row.at(2),
                                                 .seconds = row.at(3),
                                                 .samples = row.at(4),
                                                 .learning_rate = row.at(5),
                                                 .elapsed = row.size() > 7 ? row.at(7).get<double>() : 0});
    for (const auto& [name, value] : row.at(6).items()) {
      record.readings.push_back(
          {.name = name,
           .value = value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>()});
    }
  }
  return records;
}

}  // namespace sluice::training
