#pragma once

#include <sluice/io/checkpoint.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/train/checkpoints/checkpoint_files.h"
#include "io/train/outputs.h"
#include "io/train/run.h"

namespace sluice::training::detail {

/// Records a run's position: the number of completed epochs, and of completed batches in the next epoch.
struct Place {
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
};

/// Saves and resumes a run as its options say, and logs both. Every rank has one, and makes the same calls.
class Checkpoints {
 public:
  /// Throws if the prefix's folder is not writable, if another run is using the prefix, or if this
  /// run would replace another run's files without `overwrite`.
  explicit Checkpoints(const Run& run);

  /// Without a prefix, there is nothing to save or resume.
  [[nodiscard]] bool wanted() const { return !options_.prefix.empty(); }
  /// Returns the checkpointer, so that the caller can track more than the task's state.
  io::Checkpointer& state() { return state_; }

  /// Restores the checkpoint that the options name, if any, and returns the position to continue from.
  Place resume();
  /// Removes the old files that `overwrite` discards. Call it once a step has run, so that a run that fails
  /// to start destroys nothing. Saving and exporting call it too.
  void remove_displaced();
  /// These return before the file is written.
  void save_epoch(std::int64_t number, Place place) { save(files_.after_epoch(number), place); }
  void save_step(Place place) { save(files_.within_epoch(), place); }
  /// Saves as `save_step` does, but logs nothing, as nobody asked for it.
  void save_as_precaution(Place place) {
    save_step(place);
    is_precaution_ = true;
  }
  /// These throw if a save has failed. `finish` waits for the save in progress, and `poll` does not.
  void poll();
  void finish();
  /// Finishes the run's last save, and logs it if the log has not named each.
  void close();

  /// Writes the model's weights, which are the `kind` and so differ from those in the last checkpoint.
  void save_final_weights(const char* kind);
  /// Writes the trained network as ONNX, if the task has one. If that fails it throws, and leaves no older
  /// network in its place.
  void export_network();

 private:
  void claim_prefix();
  [[nodiscard]] std::string spell(const char* option) const;
  /// Returns the file's metadata.
  std::map<std::string, std::string> restore(const std::filesystem::path& path);
  [[nodiscard]] std::map<std::string, std::string> describe_run() const;
  void check_changes(const std::map<std::string, std::string>& saved) const;
  void check_schedule(const std::map<std::string, std::string>& saved) const;
  void save(const std::filesystem::path& path, Place place);

  const Run& run_;
  const Task& task_;
  const CheckpointOptions& options_;
  CheckpointFiles files_;
  /// Only rank 0 sets these. The lock outlives `state_`, which may still be finishing a save.
  std::optional<FileLock> lock_;
  CheckpointFiles::Found start_;
  std::vector<std::filesystem::path> displaced_;
  /// Holds the position that is being saved or restored.
  Place place_;
  std::int64_t batches_per_epoch_;
  io::Checkpointer state_;
  std::int64_t serial_ = 0;
  /// The path is empty unless rank 0 has a save in progress.
  std::filesystem::path saving_;
  std::filesystem::path last_saved_;
  bool is_precaution_ = false;
};

}  // namespace sluice::training::detail
