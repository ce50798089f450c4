#include "io/train/report/journal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "io/train/report/chart.h"
#include "io/train/report/history.h"
#include "io/train/report/json.h"

namespace sluice::training::detail {
namespace {

/// Without a progress bar, a long epoch shows that it is alive this often.
constexpr double kSecondsBetweenSigns = 30;
/// A run of more epochs than this leaves out the lines that follow each other too quickly to read.
constexpr std::int64_t kMostEpochLines = 100;

/// Formats readings like "accuracy=0.500000". As in MXNet's log, the loss appears only if it is the only one.
std::vector<std::string> mxnet_figures(const Record& record) {
  std::vector<std::string> texts;
  for (const Reading& reading : record.readings)
    texts.push_back(fmt::format("{}={:f}", reading.name, reading.value));
  if (texts.size() > 1 && record.readings.front().name == "loss") texts.erase(texts.begin());
  return texts;
}

/// Formats readings like "  loss 0.4312  accuracy 0.8500".
std::string plain_figures(const Record& record) {
  std::string text;
  for (const Reading& reading : record.readings) {
    text += fmt::format("  {}{} {}", record.kind == Record::Kind::validation ? "val_" : "", reading.name,
                        format_figure(reading.value));
  }
  return text;
}

std::string place_of(const Run& run) {
  if (run.world.size() > 1) return fmt::format("{} ranks", run.world.size());
  std::vector<std::string> names;
  for (const nn::Parameter& each : run.task.model.parameters()) {
    std::string name = to_string(each.value.device());
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names.empty() ? to_string(run.world.device()) : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Journal::Journal(Run& run)
    : run_(run),
      elapsed_before_(run.options.info.seconds_before),
      metrics_(run.spell("metrics_file"), run.on_first_rank(run.options.metrics_file)),
      report_(run.spell("report"), run.on_first_rank(run.options.report)),
      facts_{.place = place_of(run)} {
  for (const nn::Parameter& each : run.task.model.parameters()) facts_.parameters += each.value.size();
  const Console& console = run.console;
  console.log_lines(run.options.info.first_line);
  const std::string name = run.task.name.empty() ? "a model" : run.task.name;
  if (is_mxnet()) {
    console.log(fmt::format("Training {} with {} parameters on {}", name, facts_.parameters, facts_.place));
  } else {
    console.log(fmt::format("Training {} with {} parameters on {}, for {} step{}", name,
                            format_number(static_cast<double>(facts_.parameters)), facts_.place,
                            format_number(static_cast<double>(run.planned_steps())),
                            run.planned_steps() == 1 ? "" : "s"));
  }
  if (run.world.size() > 1 || run.world.servers() > 0) console.log_lines(run.world.describe());
}

void Journal::start(std::int64_t steps) {
  metrics_.replace(json_text({{"event", "start"},
                              {"program", run_.options.info.program},
                              {"model", run_.task.name},
                              {"parameters", facts_.parameters},
                              {"steps", run_.planned_steps()},
                              {"flags", to_json(run_.options.info.settings)}}) +
                   '\n');
  for (const Record& record : unpack_records(std::exchange(packed_, {}))) keep(record);
  if (!history_.records.empty()) elapsed_before_ += history_.records.back().elapsed;
  facts_.resumed_at = steps;
  write_report(steps);
}

void Journal::add_plan(const Trainer& trainer) {
  facts_.memory = trainer.memory_plan();
  if (!facts_.memory.has_value()) return;
  std::ostringstream plan;
  plan << *facts_.memory;
  if (is_mxnet()) run_.console.log("Memory plan: " + plan.str());
  if (report_.wanted()) facts_.memory_svg = trainer.dump(DumpFormat::memory_svg);
}

void Journal::add_batches(const Record& record, std::int64_t index) {
  const double speed = record.samples / record.seconds;
  if (is_mxnet()) {
    run_.console.log(fmt::format("Epoch[{}] Batch [{}]\tSpeed: {:.2f} samples/sec\t{}", record.epoch, index,
                                 speed, fmt::join(mxnet_figures(record), "\t")));
  } else if (run_.console.has_bar()) {
    run_.console.set_caption(plain_figures(record));
  } else if (since_line_.seconds() >= kSecondsBetweenSigns) {
    since_line_ = {};
    run_.console.log(fmt::format("Step {}/{}{}  ({} samples/s)", record.step, run_.planned_steps(),
                                 plain_figures(record), format_number(speed)));
  }
  keep(record);
}

void Journal::add_pass(const Record& record) {
  keep(record);
  if (!is_mxnet()) {
    if (record.kind == Record::Kind::train) epoch_line_.clear();
    epoch_line_ += plain_figures(record);
    return;
  }
  const Console& console = run_.console;
  const bool trained = record.kind == Record::Kind::train;
  if (!trained && run_.options.inspect.elapsed)
    console.log(fmt::format("Epoch[{}] Elapsed={:.3f}", record.epoch, record.elapsed));
  for (const std::string& metric : mxnet_figures(record))
    console.log(fmt::format("Epoch[{}] {}-{}", record.epoch, trained ? "Train" : "Validation", metric));
  if (trained) console.log(fmt::format("Epoch[{}] Time cost={:.3f}", record.epoch, record.seconds));
}

void Journal::end_epoch(bool is_last) {
  const std::int64_t batches = run_.task.training.batches_per_epoch();
  const std::int64_t epochs = (run_.planned_steps() + batches - 1) / batches;
  const bool is_too_soon = epochs > kMostEpochLines && epoch_lines_ > 0 && since_line_.seconds() < 1;
  if (epoch_line_.empty() || (is_too_soon && !is_last)) return;
  ++epoch_lines_;
  since_line_ = {};
  const Record& trained = *last_record(history_, Record::Kind::train);
  run_.console.log(fmt::format("Epoch {:>{}}/{}{}  ({})", trained.epoch + 1, std::to_string(epochs).size(),
                               epochs, std::exchange(epoch_line_, {}), format_seconds(trained.seconds)));
}

void Journal::log_baseline(const Record& record) const {
  if (!is_mxnet()) return run_.console.log("Before training" + plain_figures(record));
  for (const std::string& metric : mxnet_figures(record))
    run_.console.log("Before training: Validation-" + metric);
}

void Journal::keep(const Record& record) {
  history_.records.push_back(record);
  if (!run_.options.checkpoints.prefix.empty()) packed_ += pack(record);
  if (metrics_.wanted()) metrics_.append(json_line(record));
}

void Journal::write_report(std::int64_t steps) {
  facts_.steps = steps;
  if (report_.wanted()) report_.replace(render_report(run_, facts_, history_));
  since_report_ = {};
}

void Journal::update_report(std::int64_t steps, double least_age) {
  if (since_report_.seconds() >= least_age) write_report(steps);
}

void Journal::finish_report(std::int64_t steps, const std::string& failure) {
  facts_.has_ended = true;
  facts_.failure = failure;
  write_report(steps);
}

}  // namespace sluice::training::detail
