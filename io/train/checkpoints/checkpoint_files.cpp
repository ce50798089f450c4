#include "io/train/checkpoints/checkpoint_files.h"

#include <fmt/format.h>
#include <sluice/io/arrays.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "io/train/outputs.h"

namespace sluice::training::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWithinEpoch = "-step.safetensors";
constexpr const char* kFinal = "-final.safetensors";

fs::path folder_of(const std::string& prefix) {
  const fs::path parent = fs::path(prefix).parent_path();
  return parent.empty() ? "." : parent;
}

/// Returns what follows the prefix in the name of each file that starts with it.
std::vector<std::string> endings(const std::string& prefix) {
  const std::string start = fs::path(prefix).filename().string();
  std::vector<std::string> found;
  if (!fs::is_directory(folder_of(prefix))) return found;
  for (const fs::path& path : fs::directory_iterator(folder_of(prefix))) {
    const std::string name = path.filename().string();
    if (name.starts_with(start)) found.push_back(name.substr(start.size()));
  }
  return found;
}

/// Returns whether `ending` is a dash, an epoch's number and `extension`.
bool is_numbered(std::string_view ending, std::string_view extension = ".safetensors") {
  if (!ending.starts_with('-')) return false;
  const std::size_t end = ending.find_first_not_of("0123456789", 1);
  return end > 4 && end <= 10 && ending.substr(end) == extension;
}

/// Returns whether `ending` is that of a checkpoint or a network that `StagedFile` has not published.
bool is_partial(std::string_view ending) {
  constexpr std::size_t kSuffix = std::string_view(".01234567.partial").size();
  if (!ending.ends_with(".partial") || ending.size() <= kSuffix || ending[ending.size() - kSuffix] != '.')
    return false;
  ending.remove_suffix(kSuffix);
  return is_numbered(ending) || ending == kWithinEpoch || ending == kFinal || ending == ".onnx";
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

fs::path CheckpointFiles::within_epoch() const { return prefix_ + kWithinEpoch; }
fs::path CheckpointFiles::final_weights() const { return prefix_ + kFinal; }

void CheckpointFiles::make_folder(const std::string& option) const {
  const fs::path folder = folder_of(prefix_);
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), R_OK | W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw Error(fmt::format("{}: cannot write to {}: {}", option, folder.string(), error.message()));
}

void CheckpointFiles::remove_partial() const {
  std::error_code harmless;
  for (const std::string& ending : endings(prefix_)) {
    if (is_partial(ending)) fs::remove(prefix_ + ending, harmless);
  }
}

void CheckpointFiles::keep_newest(int count) const {
  std::vector<std::int64_t> numbers;
  for (const std::string& ending : endings(prefix_)) {
    if (is_numbered(ending)) numbers.push_back(number_in(ending.substr(1)));
  }
  std::ranges::sort(numbers, std::greater());
  for (std::int64_t at = count; at < std::ssize(numbers); ++at) remove_file(after_epoch(numbers[at]));
}

CheckpointFiles::Found CheckpointFiles::find_epoch(std::int64_t number, const std::string& option) const {
  const fs::path ours = after_epoch(number);
  const fs::path theirs = fs::path(ours).replace_extension(".params");
  for (const fs::path& path : {ours, theirs}) {
    if (fs::exists(path))
      return {.path = path, .epoch = number, .serial = stored_number(path, kSerialKey).value_or(0)};
  }
  const fs::path newest = find_newest().path;
  throw Error(fmt::format("{} {}: there is neither {} nor {}{}", option, number, ours.string(),
                          theirs.string(), newest.empty() ? "" : "; the newest is " + newest.string()));
}

CheckpointFiles::Found CheckpointFiles::find_newest() const {
  Found newest;
  Found unreadable;
  for (const std::string& ending : endings(prefix_)) {
    if (!is_numbered(ending) && !is_numbered(ending, ".params") && ending != kWithinEpoch) continue;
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
  for (const std::string& ending : endings(prefix_)) {
    const fs::path path = prefix_ + ending;
    if (!is_numbered(ending) || number_in(ending.substr(1)) <= start.epoch || !holds_data(path)) continue;
    // An epoch that was cut short is saved under its number before it is complete.
    if (precedes_start(path) && stored_number(path, kEpochKey) == start.epoch) continue;
    later.push_back(path);
  }
  std::ranges::sort(later, std::greater());
  if (holds_data(within_epoch()) && start.path != within_epoch() && !precedes_start(within_epoch()))
    later.insert(later.begin(), within_epoch());
  const bool follows_start = later.empty() && start.path.extension() == ".safetensors";
  for (const fs::path& result : {final_weights(), network()}) {
    if (holds_data(result) && !follows_start) later.push_back(result);
  }
  return later;
}

}  // namespace sluice::training::detail
