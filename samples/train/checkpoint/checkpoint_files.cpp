#include "train/checkpoint/checkpoint_files.h"

#include <fmt/format.h>
#include <sluice/io/arrays.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <limits>
#include <optional>
#include <regex>
#include <tuple>
#include <utility>
#include <vector>

#include "train/checkpoint/outputs.h"

namespace sluice::training {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const std::string& prefix) {
  const fs::path parent = fs::path(prefix).parent_path();
  return parent.empty() ? "." : parent;
}

/// Returns the suffixes that match `pattern`, of the files whose names start with `prefix`.
std::vector<std::string> endings(const std::string& prefix, const char* pattern) {
  const std::string start = fs::path(prefix).filename().string();
  const std::regex expression(pattern);
  std::vector<std::string> found;
  if (!fs::is_directory(folder_of(prefix))) return found;
  for (const fs::path& path : fs::directory_iterator(folder_of(prefix))) {
    const std::string name = path.filename().string();
    if (name.starts_with(start) && std::regex_match(name.substr(start.size()), expression))
      found.push_back(name.substr(start.size()));
  }
  return found;
}

std::int64_t number_in(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

/// Reads a number from the file's metadata. Returns nullopt if the key is absent or the file is unreadable.
std::optional<std::int64_t> stored_number(const fs::path& path, const char* key) try {
  const std::map<std::string, std::string> metadata = io::describe_arrays(path).metadata;
  return metadata.contains(key) ? std::optional(number_in(metadata.at(key))) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

CheckpointFiles::CheckpointFiles(std::string prefix) : prefix_(std::move(prefix)) {}

fs::path CheckpointFiles::after_epoch(std::int64_t number) const {
  return fmt::format("{}-{:04}.safetensors", prefix_, number);
}

void CheckpointFiles::make_folder() const {
  const fs::path folder = folder_of(prefix_);
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), R_OK | W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error)
    throw Error(fmt::format("--model-prefix: cannot write to {}: {}", folder.string(), error.message()));
}

void CheckpointFiles::remove_partial() const {
  std::error_code harmless;
  for (const std::string& ending :
       endings(prefix_, R"((-([0-9]+|step)\.safetensors|\.onnx)\.\w{8}\.partial)"))
    fs::remove(prefix_ + ending, harmless);
}

CheckpointFiles::Found CheckpointFiles::find_epoch(std::int64_t number) const {
  const fs::path ours = after_epoch(number);
  const fs::path theirs = fs::path(ours).replace_extension(".params");
  for (const fs::path& path : {ours, theirs}) {
    if (fs::exists(path))
      return {.path = path, .epoch = number, .serial = stored_number(path, kSerialKey).value_or(0)};
  }
  const fs::path newest = find_newest().path;
  throw Error(fmt::format("--load-epoch {}: there is neither {} nor {}{}", number, ours.string(),
                          theirs.string(), newest.empty() ? "" : "; the newest is " + newest.string()));
}

CheckpointFiles::Found CheckpointFiles::find_newest() const {
  Found newest;
  Found unreadable;
  for (const std::string& ending :
       endings(prefix_, R"(-[0-9]{4,9}\.(safetensors|params)|-step\.safetensors)")) {
    Found found{.path = prefix_ + ending, .epoch = number_in(ending.substr(1))};
    const bool is_within = found.path == within_epoch();
    try {
      std::map<std::string, std::string> metadata;
      if (ending.ends_with(".safetensors")) metadata = io::describe_arrays(found.path).metadata;
      found.serial = number_in(metadata[kSerialKey]);
      if (metadata.contains(kEpochKey) && is_within) found.epoch = number_in(metadata[kEpochKey]);
      if (std::tie(found.serial, found.epoch, found.path) >
          std::tie(newest.serial, newest.epoch, newest.path))
        newest = found;
    } catch (const Error&) {
      if (is_within) found.epoch = std::numeric_limits<std::int64_t>::max();
      if (found.epoch > unreadable.epoch) unreadable = found;
    }
  }
  unreadable.serial = newest.serial;
  newest.passed_over = unreadable.path;
  return unreadable.epoch > newest.epoch ? unreadable : newest;
}

std::vector<fs::path> CheckpointFiles::displaced_by(const Found& start) const {
  const auto precedes_start = [&](const fs::path& path) {
    return stored_number(path, kSerialKey).value_or(start.serial) < start.serial;
  };
  std::vector<fs::path> later;
  for (const std::string& ending : endings(prefix_, R"(-[0-9]{4,9}\.safetensors)")) {
    const fs::path path = prefix_ + ending;
    if (number_in(ending.substr(1)) <= start.epoch || !holds_data(path)) continue;
    // An epoch that --max-steps cut short is saved under its number before it is complete.
    if (precedes_start(path) && stored_number(path, kEpochKey) == start.epoch) continue;
    later.push_back(path);
  }
  std::ranges::sort(later, std::greater());
  if (holds_data(within_epoch()) && start.path != within_epoch() && !precedes_start(within_epoch()))
    later.insert(later.begin(), within_epoch());
  const bool follows_start = later.empty() && start.path.extension() == ".safetensors";
  if (holds_data(network()) && !follows_start) later.push_back(network());
  return later;
}

}  // namespace sluice::training
