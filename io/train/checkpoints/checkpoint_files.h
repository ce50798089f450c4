#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace sluice::training::detail {

/// Names and finds the files of one `CheckpointOptions::prefix`.
class CheckpointFiles {
 public:
  /// Each save increments this metadata key, across runs. It identifies the newest checkpoint even if the
  /// files are copied, or a longer run has used the prefix before.
  static constexpr const char* kSerialKey = "serial";
  /// This metadata key holds the number of completed epochs.
  static constexpr const char* kEpochKey = "epoch";

  struct Found {
    /// The path is empty if no checkpoint was found.
    std::filesystem::path path{};
    /// Holds the number in the file's name, or else the number of completed epochs that it records.
    std::int64_t epoch = -1;
    std::int64_t serial = 0;
    /// Names another file that cannot be read, and so might have been saved later.
    std::filesystem::path passed_over{};
  };

  explicit CheckpointFiles(std::string prefix);

  [[nodiscard]] std::filesystem::path after_epoch(std::int64_t number) const;
  /// Returns the single file that each mid-epoch save replaces.
  [[nodiscard]] std::filesystem::path within_epoch() const;
  [[nodiscard]] std::filesystem::path network() const { return prefix_ + ".onnx"; }
  [[nodiscard]] std::filesystem::path final_weights() const;
  [[nodiscard]] std::filesystem::path lock() const { return prefix_ + ".lock"; }

  /// Creates the prefix's folder, and throws if it is not writable. `option` starts the message, here
  /// and below.
  void make_folder(const std::string& option) const;
  /// Removes the temporary files of a killed run.
  void remove_partial() const;
  /// Removes all of Sluice's numbered checkpoints but the last `count`.
  void keep_newest(int count) const;
  /// Finds Sluice's checkpoint for an epoch, or else MXNet's. Throws if there is neither.
  [[nodiscard]] Found find_epoch(std::int64_t number, const std::string& option) const;
  /// Finds the newest checkpoint. It may return an unreadable file, if that could be the newest by its name.
  [[nodiscard]] Found find_newest() const;
  /// Lists, last first, the checkpoints and the ONNX file that a run from `start` would replace or make
  /// stale, except those that led to `start`. With no `start`, it lists all the files but MXNet's.
  [[nodiscard]] std::vector<std::filesystem::path> displaced_by(const Found& start) const;

 private:
  std::string prefix_;
};

}  // namespace sluice::training::detail
