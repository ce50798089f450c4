// Saves a training run, and resumes it exactly. See docs/checkpoints.md.
//
//   std::int64_t step = 0;
//   io::Checkpointer checkpoints(model);
//   checkpoints.track("sgd", sgd);
//   checkpoints.track("step", step);
//   if (std::filesystem::exists(path)) checkpoints.restore(path);
//   while (step < steps) {
//     train(loader.batch(step / batches, step % batches));
//     if (++step % 1000 == 0) checkpoints.save(path);
//   }
//   checkpoints.wait();
#pragma once

#include <sluice/metrics.h>
#include <sluice/nn/module.h>
#include <sluice/optim.h>
#include <sluice/optim/moving_average.h>
#include <sluice/parallel/communicator.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sluice::io {

struct RestoreOptions {
  /// If true, `restore` throws when a tracked item is missing from the file or has another shape. If false,
  /// the item keeps its value, and any weights file is accepted. The weights must fit in either case.
  bool strict = true;
};

/// Says what `Checkpointer::restore` found.
struct RestoreReport {
  /// Holds the metadata that was passed to `save`, and the format's own keys.
  std::map<std::string, std::string> metadata{};
  /// Holds a sentence for each reason why the resumed run will differ from an uninterrupted one.
  std::vector<std::string> differences{};

  /// Returns whether the resumed run will equal an uninterrupted one.
  [[nodiscard]] bool exact() const { return differences.empty(); }
};

/// Saves and restores the state of a training run: the model's parameters and buffers, the state of the
/// random number generator, and everything passed to `track`.
///
/// In a distributed job, each rank creates one after `parallel::distribute`, and all ranks make the same
/// calls to `track`, `save` and `restore`. Only rank 0 touches files, so only its paths and metadata count.
/// Use a checkpointer from one thread, outside compiled functions.
class Checkpointer {
 public:
  /// The model must outlive the checkpointer.
  explicit Checkpointer(nn::Module& model, const parallel::Communicator& world = {});
  /// Finishes the save that is under way. A failure that no call has thrown is printed to stderr.
  ~Checkpointer();
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;

  /// Each overload throws unless the name is new, not empty, and free of slashes.
  ///
  /// Tracks an optimiser's state, learning rate, loss scale, accumulated gradients and compression residuals.
  /// That includes the state on `dist_async`'s servers. Its other options are not saved, so the program must
  /// set them.
  void track(const std::string& name, const optim::Optimizer& optimizer, Where where = Where::current());
  /// Tracks a moving average's values and its count of updates. `save` and `restore` throw while it is in
  /// use.
  void track(const std::string& name, const optim::MovingAverage& average, Where where = Where::current());
  void track(const std::string& name, const metrics::Metric& metric, Where where = Where::current());
  /// Tracks the parameters and buffers of a second module, such as a target network, which must outlive the
  /// checkpointer.
  void track(const std::string& name, const nn::Module& module, Where where = Where::current());
  /// These track variables, which must outlive the checkpointer. Each rank gets back its own array or number,
  /// but rank 0's text. An array must have one shape on all ranks, and `restore` overwrites it in place.
  void track(const std::string& name, Array& array, Where where = Where::current());
  void track(const std::string& name, std::int64_t& number, Where where = Where::current());
  void track(const std::string& name, double& number, Where where = Where::current());
  void track(const std::string& name, std::string& text, Where where = Where::current());

  /// Queues a copy of all the state, as it will be once the work queued so far has run, and returns. Another
  /// thread writes the copy to a temporary file, syncs it and renames it to `path`, which must end in
  /// ".safetensors". It calls `wait` first, so at most one save is in progress. The copy takes as much host
  /// memory as the file. A file at `path` is replaced, and what a killed save left beside it is removed.
  void save(const std::filesystem::path& path, std::map<std::string, std::string> metadata = {},
            Where where = Where::current());
  /// Returns whether a save is still in progress, so that `wait` would block.
  [[nodiscard]] bool saving() const;
  /// Blocks until the last save is on disk. If that save failed, it throws the cause, only once. A failed
  /// save changes no file. On ranks other than 0, this does nothing.
  void wait();

  /// Restores the saved state. If the file is corrupt, of a newer version or for another model, every rank
  /// throws and nothing is changed. A file saved by another number of ranks is accepted, and reported. Each
  /// rank gets back its own buffers, random state, residuals, accumulated gradients, arrays, metrics and
  /// numbers. If n ranks saved the file, rank r takes those of rank r mod n.
  RestoreReport restore(const std::filesystem::path& path, const RestoreOptions& options = {},
                        Where where = Where::current());

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::io
