#include "io/train/report/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "io/train/report/json.h"

namespace sluice::training {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// JSON writes a number that is not finite as null.
double number_of(const detail::Json& value) { return value.is_null() ? kUnknown : value.get<double>(); }

}  // namespace

double Record::at(const std::string& name, Where where) const {
  if (const Reading* found = detail::find_reading(*this, name)) return found->value;
  std::string known;
  for (const Reading& reading : readings)
    known += fmt::format("{}{:?}", known.empty() ? "" : ", ", reading.name);
  throw Error(fmt::format("the record has no figure {:?}, only {}", name, known.empty() ? "none" : known),
              where);
}

double History::training(const std::string& name, Where where) const {
  const Record* last = detail::last_record(*this, Record::Kind::train);
  return last == nullptr ? kUnknown : last->at(name, where);
}

double History::validation(const std::string& name, Where where) const {
  const Record* last = detail::last_record(*this, Record::Kind::validation);
  return last == nullptr ? kUnknown : last->at(name, where);
}

std::vector<double> History::curve(Record::Kind kind, const std::string& name) const {
  std::vector<double> values;
  for (const Record& record : records) {
    const Reading* found = record.kind == kind ? detail::find_reading(record, name) : nullptr;
    if (found != nullptr) values.push_back(found->value);
  }
  return values;
}

namespace detail {

const Reading* find_reading(const Record& record, const std::string& name) {
  const auto found = std::ranges::find(record.readings, name, &Reading::name);
  return found == record.readings.end() ? nullptr : &*found;
}

const Record* last_record(const History& history, Record::Kind kind) {
  const auto found = std::ranges::find(history.records.rbegin(), history.records.rend(), kind, &Record::kind);
  return found == history.records.rend() ? nullptr : &*found;
}

std::string json_line(const Record& record) {
  constexpr std::array kEvents{"batch", "train", "validation"};
  Json line = {{"event", kEvents.at(static_cast<std::size_t>(record.kind))},
               {"epoch", record.epoch},
               {"step", record.step}};
  for (const Reading& reading : record.readings) line[reading.name] = reading.value;
  line["learning_rate"] = record.learning_rate;
  line["seconds"] = record.seconds;
  line["samples_per_second"] = record.samples / record.seconds;
  line["elapsed"] = record.elapsed;
  return json_text(line) + '\n';
}

std::string pack(const Record& record) {
  Json readings = Json::object();
  for (const Reading& reading : record.readings) readings[reading.name] = reading.value;
  return json_text(Json{record.kind, record.epoch, record.step, record.seconds, record.samples,
                        record.learning_rate, readings, record.elapsed}) +
         '\n';
}

std::vector<Record> unpack_records(const std::string& lines) try {
  std::vector<Record> records;
  for (std::size_t start = 0; start < lines.size();) {
    const std::size_t end = std::min(lines.find('\n', start), lines.size());
    const Json row = Json::parse(lines.substr(start, end - start));
    start = end + 1;
    Record& record = records.emplace_back(Record{.kind = row.at(0),
                                                 .epoch = row.at(1),
                                                 .step = row.at(2),
                                                 .seconds = row.at(3),
                                                 .samples = row.at(4),
                                                 .learning_rate = number_of(row.at(5)),
                                                 .elapsed = row.size() > 7 ? number_of(row.at(7)) : 0});
    for (const auto& [name, value] : row.at(6).items())
      record.readings.push_back({.name = name, .value = number_of(value)});
  }
  return records;
} catch (const Json::exception& error) {
  throw Error(fmt::format("cannot resume: the checkpoint's history is damaged: {}", error.what()));
}

}  // namespace detail
}  // namespace sluice::training
