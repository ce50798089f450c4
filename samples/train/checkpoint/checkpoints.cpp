#include "train/checkpoint/checkpoints.h"

#include <fmt/format.h>
#include <sluice/io/arrays.h>
#include <sluice/ops/creation.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "train/report/json.h"

namespace sluice::training {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Metadata = std::map<std::string, std::string>;

/// Changing these flags on resume does not affect the weights. The run's length is compared separately.
constexpr auto kHarmlessFlags = std::to_array<std::string_view>(
    {"data-cache-mib", "data-nthreads", "disp-batches", "graph-dot",   "initializer",  "load-epoch",
     "log-elapsed",    "max-steps",     "memory-svg",   "metrics",     "model-prefix", "num-epochs",
     "output",         "overwrite",     "patience",     "picture",     "profile",      "profile-steps",
     "prompt",         "report",        "resume",       "save-period", "save-steps",   "summary",
     "temperature",    "timeout",       "top-k",        "val-period",  "write"});

std::string to_json(const Flags& flags) {
  Json all;
  for (const Setting& setting : flags.settings()) all[setting.name] = setting.value;
  return json_text(all);
}

}  // namespace

Checkpoints::Checkpoints(const Run& run, const Task& task, const std::vector<optim::Optimizer>& optimizers)
    : run_(run),
      task_(task),
      files_(run.options.model_prefix),
      batches_per_epoch_(task.training.batches_per_epoch),
      carried_(task.carried),
      state_(task.model, run.world) {
  if (wanted() && run.world.rank() == 0) claim_prefix();
  state_.track("epoch", place_.epoch);
  state_.track("batch", place_.batch);
  state_.track("batches_per_epoch", batches_per_epoch_);
  for (std::size_t i = 0; i < optimizers.size(); ++i) state_.track(std::to_string(i), optimizers[i]);
  for (const Metric& metric : task.metrics) state_.track(metric.name, metric.figure);
  for (nn::Buffer& each : carried_) state_.track(each.name, each.value);
}

Place Checkpoints::resume() {
  if (!wanted()) return {};
  if (run_.options.resume && start_.path.empty())
    run_.console.log("There is no checkpoint yet, so training starts afresh");
  if (!start_.passed_over.empty()) {
    run_.console.warn(fmt::format("{} cannot be read, so it is not known whether it is newer than {}",
                                  start_.passed_over.string(), start_.path.string()));
  }
  const Array epoch = array(std::vector{start_.epoch}, {}, cpu());
  place_.epoch = broadcast(epoch, run_.world).item<std::int64_t>();  // unless the file has its own
  if (place_.epoch < 0) return {};
  restore(start_.path);

  const std::int64_t batches = task_.training.batches_per_epoch;
  if (batches_per_epoch_ != batches) {
    run_.console.warn(fmt::format("An epoch has {} batches, but had {}; the run keeps its share of the epoch",
                                  batches, batches_per_epoch_));
    place_.batch = place_.batch * batches / std::max<std::int64_t>(batches_per_epoch_, 1);
    batches_per_epoch_ = batches;
  }
  run_.console.log(fmt::format("Resumed from \"{}\" at Epoch[{}] Batch [{}]", start_.path.string(),
                               place_.epoch, place_.batch));
  return place_;
}

void Checkpoints::claim_prefix() {
  const Options& options = run_.options;
  files_.make_folder();
  lock_.emplace(files_.lock(),
                fmt::format("another run is using --model-prefix {}; wait for it, or choose another prefix",
                            options.model_prefix));
  const CheckpointFiles::Found newest = files_.find_newest();
  serial_ = newest.serial;
  if (options.resume) start_ = newest;
  if (options.load_epoch.has_value()) start_ = files_.find_epoch(*options.load_epoch);
  displaced_ = files_.displaced_by(start_);
  if (!displaced_.empty() && !options.overwrite) {
    throw Error(fmt::format(
        "this run would replace {}{}, which it does not go on from; {}, or give --overwrite or another "
        "--model-prefix",
        displaced_.front().string(),
        displaced_.size() > 1 ? fmt::format(" and {} more", displaced_.size() - 1) : "",
        options.resume || newest.path.empty() ? "--resume cannot either, so move that away"
                                              : "give --resume to go on from " + newest.path.string()));
  }
  files_.remove_partial();
}

void Checkpoints::remove_displaced() {
  for (const fs::path& path : std::exchange(displaced_, {})) remove_file(path);
}

void Checkpoints::restore(const fs::path& path) try {
  // Check the flags first, as a changed flag is the usual reason why the weights do not fit.
  if (run_.world.rank() == 0) check_changes(io::describe_arrays(path).metadata);
  for (const std::string& difference : state_.restore(path, {.strict = false}).differences)
    run_.console.warn("The resume is not exact: " + difference);
} catch (const Error& error) {
  throw Error(fmt::format("cannot resume: {}{}", error.what(),
                          run_.options.resume ? "; --load-epoch chooses another checkpoint" : ""));
}

Metadata Checkpoints::describe_run() const {
  Metadata metadata = task_.metadata;
  metadata["program"] = run_.program;
  metadata["flags"] = to_json(run_.flags);
  metadata["total_steps"] = std::to_string(run_.options.total_steps(task_.training.batches_per_epoch));
  return metadata;
}

void Checkpoints::check_changes(const Metadata& saved) const {
  if (!saved.contains("flags")) return;
  const Metadata now = describe_run();
  const auto differs = [&](const char* key) {
    return saved.contains(key) && now.contains(key) && saved.at(key) != now.at(key);
  };
  const Json flags = Json::parse(now.at("flags"));
  const Json earlier = Json::parse(saved.at("flags"), nullptr, false);
  for (const auto& [name, value] : flags.items()) {
    if (!earlier.contains(name) || earlier[name] == value || std::ranges::count(kHarmlessFlags, name) > 0)
      continue;
    run_.console.warn(fmt::format("--{} is {}, but the checkpoint was saved with {}", name, value.dump(),
                                  earlier[name].dump()));
  }
  if (run_.options.lr_schedule != "step" && differs("total_steps")) {
    run_.console.warn(fmt::format("The rate's schedule spans {} steps, but spanned {} when it was saved",
                                  now.at("total_steps"), saved.at("total_steps")));
  }
  for (const char* key : {"classes", "alphabet"}) {
    if (!differs(key)) continue;
    if (!run_.options.overwrite) {
      throw Error(
          fmt::format("the data and the checkpoint differ in their {}, so its model would be lost; "
                      "choose another --model-prefix, or give --overwrite",
                      key));
    }
    run_.console.warn(fmt::format("The data and the checkpoint differ in their {}", key));
  }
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
  run_.console.log(fmt::format("Saved checkpoint to \"{}\"", path.string()));
  std::error_code harmless;  // a leftover file has a lower serial number
  if (path != files_.within_epoch()) fs::remove(files_.within_epoch(), harmless);
}

void Checkpoints::export_network() {
  if (!wanted() || run_.world.rank() != 0) return;
  remove_displaced();
  if (!task_.save_onnx) return;
  const std::string path = files_.network().string();
  try {
    task_.save_onnx(path, {.metadata = task_.metadata});
  } catch (const std::exception& error) {
    remove_file(path);
    // Drop the library's remark about the earlier file, which is no longer true.
    const std::string_view cause = without_line(error.what());
    const std::string message = fmt::format("the network is in the checkpoint, but not in {}: {}", path,
                                            cause.substr(0, cause.find("; the earlier file")));
    if (SLUICE_EXPORTS_ONNX) throw Error(message + "; --resume exports it again");
    run_.console.warn(message);
    return;
  }
  run_.console.log(fmt::format("Saved the network to \"{}\"", path));
}

}  // namespace sluice::training
