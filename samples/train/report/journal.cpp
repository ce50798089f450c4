#include "train/report/journal.h"

#include <fmt/format.h>
#include <fmt/ostream.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "models/models.h"
#include "train/report/report.h"

namespace sluice::training {
namespace {

/// Formats readings like "accuracy=0.500000". As in MXNet's log, the loss appears only if it is the only one.
std::vector<std::string> describe(const Record& record) {
  std::vector<std::string> texts;
  for (const Reading& reading : record.readings)
    texts.push_back(fmt::format("{}={:f}", reading.name, reading.value));
  if (texts.size() > 1) texts.erase(texts.begin());
  return texts;
}

std::string place_of(const Run& run) {
  if (run.world.size() > 1) return fmt::format("{} ranks", run.world.size());
  std::vector<std::string> names;
  for (const Device device : layer_devices(run.options, run.world)) names.push_back(to_string(device));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Journal::Journal(const Run& run, const Task& task, std::int64_t total_steps)
    : console_(run.console),
      logs_elapsed_(run.options.log_elapsed),
      since_start_(run.since_start),
      metrics_("metrics", run.world.rank() == 0 ? run.options.metrics : ""),
      report_("report", run.world.rank() == 0 ? run.options.report : ""),
      history_{.program = run.program,
               .model = task.name,
               .place = place_of(run),
               .settings = run.flags.settings(),
               .total_steps = total_steps} {
  history_.parameters = models::count_parameters(task.model);
  console_.log("start with arguments " + run.flags.describe());
  console_.log(
      fmt::format("Training {} with {} parameters on {}", task.name, history_.parameters, history_.place));
  if (run.world.size() > 1 || run.world.servers() > 0) console_.log_lines(run.world.describe());
}

void Journal::start(const std::vector<Reading>& usual) {
  start_json_lines(metrics_, history_);
  for (const Record& record : unpack_records(std::exchange(packed_, {}))) {
    if (std::ranges::equal(record.readings, usual, {}, &Reading::name, &Reading::name)) keep(record);
    elapsed_before_ = record.elapsed;
  }
  write_report();
}

void Journal::add_plan(const Trainer& trainer) {
  history_.memory = trainer.memory_plan();
  if (!history_.memory.has_value()) return;
  console_.log(fmt::format("Memory plan: {}", fmt::streamed(*history_.memory)));
  if (report_.wanted()) history_.memory_svg = trainer.dump(DumpFormat::memory_svg);
}

void Journal::add_batches(const Record& record, std::int64_t index) {
  console_.log(fmt::format("Epoch[{}] Batch [{}]\tSpeed: {:.2f} samples/sec\t{}", record.epoch, index,
                           record.samples / record.seconds, fmt::join(describe(record), "\t")));
  keep(record);
}

void Journal::add_pass(const Record& record) {
  const bool training = record.kind == Record::Kind::train;
  if (!training && logs_elapsed_)
    console_.log(fmt::format("Epoch[{}] Elapsed={:.3f}", record.epoch, record.elapsed));
  for (const std::string& metric : describe(record)) {
    console_.log(fmt::format("Epoch[{}] {}-{}", record.epoch, training ? "Train" : "Validation", metric));
  }
  if (training) console_.log(fmt::format("Epoch[{}] Time cost={:.3f}", record.epoch, record.seconds));
  keep(record);
}

void Journal::log_baseline(const Record& record) const {
  for (const std::string& metric : describe(record)) console_.log("Before training: Validation-" + metric);
}

void Journal::keep(const Record& record) {
  history_.records.push_back(record);
  packed_ += pack(record);
  append_json_line(metrics_, record);
}

void Journal::write_report(const std::string& failure) {
  history_.failure = failure;
  report_.write([&](std::ostream& out) { out << render_report(history_); });
}

}  // namespace sluice::training
