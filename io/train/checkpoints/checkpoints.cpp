#include "io/train/checkpoints/checkpoints.h"

#include <fmt/format.h>
#include <sluice/io/arrays.h>
#include <sluice/io/weights.h>
#include <sluice/ops/creation.h>

#include <algorithm>
#include <utility>

#include "io/train/report/json.h"
#include "io/train/tally.h"

namespace sluice::training {
namespace detail {
namespace {

namespace fs = std::filesystem;
using Metadata = std::map<std::string, std::string>;

/// The settings are stored under this key, as a JSON object.
constexpr const char* kSettingsKey = "flags";
constexpr const char* kStepsKey = "total_steps";

}  // namespace

Checkpoints::Checkpoints(const Run& run)
    : run_(run),
      task_(run.task),
      options_(run.options.checkpoints),
      files_(options_.prefix),
      batches_per_epoch_(task_.training.batches_per_epoch()),
      state_(task_.model, run.world) {
  if (!wanted()) return;
  if (run.world.rank() == 0) claim_prefix();
  state_.track("epoch", place_.epoch);
  state_.track("batch", place_.batch);
  state_.track("batches_per_epoch", batches_per_epoch_);
  for (std::size_t i = 0; i < task_.optimizers.size(); ++i)
    state_.track(std::to_string(i), task_.optimizers[i]);
  Tally::track_metrics(task_, state_);
  if (task_.average.has_value()) state_.track("moving_average", *task_.average);
  for (const State& each : task_.state) each.track(state_);
}

std::string Checkpoints::spell(const char* option) const {
  return run_.spell(std::string("checkpoints.") + option);
}

Place Checkpoints::resume() {
  if (!wanted()) return {};
  if (options_.resume && start_.path.empty())
    run_.console.log("There is no checkpoint yet, so training starts afresh");
  if (!start_.passed_over.empty()) {
    run_.console.warn(fmt::format("{} cannot be read, so it is not known whether it is newer than {}",
                                  start_.passed_over.string(), start_.path.string()));
  }
  const Array epoch = array(std::vector{start_.epoch}, {}, cpu());
  place_.epoch = broadcast(epoch, run_.world).item<std::int64_t>();  // unless the file has its own
  if (place_.epoch < 0) return {};
  check_schedule(restore(start_.path));

  const std::int64_t batches = task_.training.batches_per_epoch();
  if (batches_per_epoch_ != batches) {
    run_.console.warn(fmt::format("An epoch has {} batches, but had {}; the run keeps its share of the epoch",
                                  batches, batches_per_epoch_));
    place_.batch = place_.batch * batches / std::max<std::int64_t>(batches_per_epoch_, 1);
    batches_per_epoch_ = batches;
  }
  run_.console.log(fmt::format("Resumed from \"{}\" {}", start_.path.string(),
                               run_.options.log == LogStyle::mxnet
                                   ? fmt::format("at Epoch[{}] Batch [{}]", place_.epoch, place_.batch)
                                   : fmt::format("after step {}", (place_.epoch * batches) + place_.batch)));
  return place_;
}

void Checkpoints::claim_prefix() {
  files_.make_folder(spell("prefix"));
  lock_.emplace(files_.lock(),
                fmt::format("another run is using {} {}; wait for it, or choose another prefix",
                            spell("prefix"), options_.prefix));
  const CheckpointFiles::Found newest = files_.find_newest();
  serial_ = newest.serial;
  if (options_.resume) start_ = newest;
  if (options_.load_epoch.has_value()) start_ = files_.find_epoch(*options_.load_epoch, spell("load_epoch"));
  displaced_ = files_.displaced_by(start_);
  if (!displaced_.empty() && !options_.overwrite) {
    throw Error(
        fmt::format("this run would replace {}{}, which it does not go on from; {}, or give {} or another {}",
                    displaced_.front().string(),
                    displaced_.size() > 1 ? fmt::format(" and {} more", displaced_.size() - 1) : "",
                    options_.resume || newest.path.empty()
                        ? spell("resume") + " cannot either, so move that away"
                        : fmt::format("give {} to go on from {}", spell("resume"), newest.path.string()),
                    spell("overwrite"), spell("prefix")));
  }
  files_.remove_partial();
}

void Checkpoints::remove_displaced() {
  for (const fs::path& path : std::exchange(displaced_, {})) remove_file(path);
}

Metadata Checkpoints::restore(const fs::path& path) try {
  // Check the settings first, as a changed one is the usual reason why the weights do not fit.
  if (run_.world.rank() == 0) check_changes(io::describe_arrays(path).metadata);
  io::RestoreReport report = state_.restore(path, {.strict = false});
  for (const std::string& difference : report.differences)
    run_.console.warn("The resume is not exact: " + difference);
  return std::move(report.metadata);
} catch (const Error& error) {
  throw Error(fmt::format("cannot resume: {}{}", error.what(),
                          options_.resume ? "; " + spell("load_epoch") + " chooses another checkpoint" : ""));
}

Metadata Checkpoints::describe_run() const {
  Metadata metadata = task_.metadata;
  const RunInfo& info = run_.options.info;
  if (!info.program.empty()) metadata["program"] = info.program;
  if (!info.settings.empty()) metadata[kSettingsKey] = json_text(to_json(info.settings));
  metadata[kStepsKey] = std::to_string(run_.planned_steps());
  return metadata;
}

void Checkpoints::check_changes(const Metadata& saved) const {
  const Json earlier =
      saved.contains(kSettingsKey) ? Json::parse(saved.at(kSettingsKey), nullptr, false) : Json();
  for (const Setting& setting : run_.options.info.settings) {
    if (!setting.affects_weights || !earlier.contains(setting.name)) continue;
    const std::string now = json_text(setting.value);
    const std::string then = json_text(earlier[setting.name]);
    if (now == then) continue;
    run_.console.warn(
        fmt::format("{} is {}, but the checkpoint was saved with {}", run_.spell(setting.name), now, then));
  }
  for (const char* key : {"classes", "alphabet"}) {
    if (!saved.contains(key) || !task_.metadata.contains(key) || saved.at(key) == task_.metadata.at(key))
      continue;
    if (!options_.overwrite) {
      throw Error(
          fmt::format("the data and the checkpoint differ in their {}, so its model would be lost; "
                      "choose another {}, or give {}",
                      key, spell("prefix"), spell("overwrite")));
    }
    run_.console.warn(fmt::format("The data and the checkpoint differ in their {}", key));
  }
}

// A schedule that is stretched over another number of steps no longer passes through the saved rate.
void Checkpoints::check_schedule(const Metadata& saved) const {
  const optim::Schedule& schedule = run_.options.schedule;
  const std::int64_t step = (place_.epoch * batches_per_epoch_) + place_.batch;
  const std::string steps = std::to_string(run_.planned_steps());
  if (!schedule || task_.optimizers.empty() || step == 0 || !saved.contains(kStepsKey)) return;
  if (saved.at(kStepsKey) == steps || schedule(step - 1) == task_.optimizers.front().learning_rate()) return;
  run_.console.warn(fmt::format("The rate's schedule spans {} steps, but spanned {} when it was saved", steps,
                                saved.at(kStepsKey)));
}

void Checkpoints::save(const fs::path& path, Place place) {
  finish();
  remove_displaced();
  place_ = place;
  Metadata metadata = describe_run();
  metadata[CheckpointFiles::kSerialKey] = std::to_string(++serial_);
  metadata[CheckpointFiles::kEpochKey] = std::to_string(place.epoch);
  metadata["step"] = std::to_string((place.epoch * batches_per_epoch_) + place.batch);
  state_.save(path, std::move(metadata));
  if (run_.world.rank() == 0) saving_ = path;
}

void Checkpoints::poll() {
  if (!state_.saving()) finish();
}

void Checkpoints::finish() {
  if (saving_.empty()) return;
  const fs::path path = std::exchange(saving_, {});
  state_.wait();
  last_saved_ = path;
  if (!std::exchange(is_precaution_, false) && run_.options.log == LogStyle::mxnet)
    run_.console.log(fmt::format("Saved checkpoint to \"{}\"", path.string()));
  if (path == files_.within_epoch()) return;
  std::error_code harmless;  // a leftover file has a lower serial number
  fs::remove(files_.within_epoch(), harmless);
  if (options_.keep > 0) files_.keep_newest(options_.keep);
}

void Checkpoints::close() {
  finish();
  if (!last_saved_.empty() && run_.options.log == LogStyle::plain)
    run_.console.log(fmt::format("The last checkpoint is \"{}\"", last_saved_.string()));
}

void Checkpoints::save_final_weights(const char* kind) {
  if (!wanted() || run_.world.rank() != 0) return;
  remove_displaced();
  io::ArrayFile file = io::weights_of(task_.model);
  file.metadata = task_.metadata;
  io::save_arrays(files_.final_weights(), file);
  run_.console.log(fmt::format("Saved the {} weights to \"{}\"; a checkpoint has those of its last step",
                               kind, files_.final_weights().string()));
}

void Checkpoints::export_network() {
  if (!wanted() || run_.world.rank() != 0) return;
  remove_displaced();
  if (!task_.save_onnx) return;
  const std::string path = files_.network().string();
  try {
    task_.save_onnx(path, task_.metadata);
  } catch (const std::exception& error) {
    remove_file(path);
    // Drop the remark about the earlier file, which is no longer true.
    const std::string_view cause = error.what();
    throw Error(fmt::format("the network is in the checkpoint, but not in {}; {} exports it again: {}", path,
                            spell("resume"), cause.substr(0, cause.find("; the earlier file"))));
  }
  run_.console.log(fmt::format("Saved the network to \"{}\"", path));
}

}  // namespace detail

std::string checkpoint_to_resume(const CheckpointOptions& options) {
  const detail::CheckpointFiles files(options.prefix);
  if (options.prefix.empty()) return "";
  if (options.load_epoch.has_value()) return files.find_epoch(*options.load_epoch, "load_epoch").path;
  return options.resume ? files.find_newest().path.string() : "";
}

std::vector<std::string> files_of_run(const std::string& prefix) {
  if (prefix.empty()) return {};
  const std::vector<std::filesystem::path> paths = detail::CheckpointFiles(prefix).displaced_by({});
  return {paths.begin(), paths.end()};
}

}  // namespace sluice::training
