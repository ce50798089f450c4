#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <string>

#include "io/train/best.h"
#include "io/train/checkpoints/checkpoints.h"
#include "io/train/report/inspection.h"
#include "io/train/report/journal.h"
#include "io/train/run.h"
#include "io/train/skips.h"
#include "io/train/stop.h"
#include "io/train/tally.h"
#include "io/train/trainer.h"

namespace sluice::training::detail {

/// Represents a queued step whose loss has not been read yet.
struct Pending {
  Pending(const Array& mean_loss, const Batch& batch);
  /// Waits for the loss, and returns it.
  double add_to(Tally& tally) const;

  Array loss;
  std::int64_t samples;
  double weight;
};

/// Evaluates every batch of this rank's feed, and returns the sums over all ranks.
Tally evaluate_feed(const Run& run, Trainer& trainer, const Feed& feed, std::int64_t epoch);

/// Runs one rank's part of `fit`, whose arguments have been checked.
class Loop {
 public:
  /// Claims the run's files, and restores the checkpoint that it goes on from.
  explicit Loop(Run& run);
  History train();

 private:
  void resume();
  /// Updates the loop's state that a checkpoint saves, and returns the position.
  Place place(std::int64_t epoch, std::int64_t batch);

  [[nodiscard]] std::int64_t batches_per_epoch() const { return training_.batches_per_epoch(); }
  [[nodiscard]] std::int64_t last_step_of_epoch() const { return (epoch_ + 1) * batches_per_epoch(); }
  /// Counts the steps that this process has queued.
  [[nodiscard]] std::int64_t own_steps() const { return queued_steps_ - first_step_ + 1; }
  [[nodiscard]] bool is_last_epoch() const { return total_steps_ <= last_step_of_epoch(); }
  /// Returns whether the run ends before this epoch is complete.
  [[nodiscard]] bool is_cut_short() const { return total_steps_ < last_step_of_epoch(); }
  /// Returns whether this epoch ends a period of `epochs` epochs. The last epoch always does.
  [[nodiscard]] bool ends_period(int epochs) const { return (epoch_ + 1) % epochs == 0 || is_last_epoch(); }
  [[nodiscard]] bool saves_epoch() const {
    return checkpoints_.wanted() && ends_period(options_.checkpoints.every_epochs);
  }
  [[nodiscard]] bool validates() const { return validation_.defined() || task_.measure; }
  [[nodiscard]] bool validates_epoch() const { return validates() && ends_period(options_.validate_every); }

  void run_epochs();
  /// Returns false if a signal has ended the run.
  bool train_epoch();
  void close_epoch();
  void queue_step(std::int64_t index);
  /// Waits until no more than `still_running` steps are unfinished.
  void finish_steps(std::size_t still_running);
  void log_window(std::int64_t index, double samples, double seconds);
  /// Saves if that is due, and follows the ranks' vote. Returns false if a signal has ended the run.
  bool save_or_stop(std::int64_t batches_done, bool window_ends);
  void stop_early();
  void call(const std::function<void(Progress&)>& callback, const Array& loss);
  /// Validates the moving average, if there is one. With `counts`, the result is a candidate for the best.
  Record validate(bool counts);
  Record validate_as_it_is(bool counts);
  void warn_of_bad_samples(const Feed& feed);
  /// Throws unless the loss is finite. It was computed after so many `updates`.
  void check_finite(const char* name, double loss, std::int64_t step, std::int64_t updates) const;
  [[nodiscard]] Record record(Record::Kind kind, const Tally* tally, double seconds) const;

  Run& run_;
  const Task& task_;
  const FitOptions& options_;
  const parallel::Communicator& world_;
  /// These are this rank's feeds.
  Feed training_;
  Feed validation_;
  /// A run that stops early lowers this to the steps that it has taken.
  std::int64_t total_steps_;
  /// Is true if the processes step in lockstep. Otherwise they wait for each other only between epochs.
  bool in_step_ = true;
  /// Counts the batches whose gradients make one update.
  std::int64_t micro_batches_ = 1;
  Trainer trainer_;
  BestValidation best_;
  Checkpoints checkpoints_;
  Inspection inspection_;
  Journal journal_;
  SkipWatch skips_;
  StopVote vote_;
  bool wishes_to_stop_ = false;
  /// These sum the epoch's batches up to the last reading of the metrics, and the batches since then.
  Tally whole_;
  Tally recent_;
  Stopwatch epoch_time_;
  /// Holds the time that the epoch had taken before it was resumed.
  double earlier_seconds_ = 0;
  // Checkpoints store the tallies and the time in these forms.
  Array saved_whole_ = whole_.to_array();
  Array saved_recent_ = recent_.to_array();
  double saved_seconds_ = 0;
  std::int64_t epoch_ = 0;
  /// These record where this process started or resumed the run.
  std::int64_t first_batch_ = 0;
  std::int64_t first_step_ = 1;
  std::int64_t queued_steps_ = 0;
  /// Counts this process's steps that did more than accumulate, since only those can be skipped.
  std::int64_t updates_ = 0;
  /// Counts this rank's samples since the window's clock was started.
  std::int64_t window_samples_ = 0;
  std::int64_t pushed_in_training_ = 0;
  std::deque<Pending> pending_;
  std::set<std::string> bad_samples_;
};

}  // namespace sluice::training::detail
