#include "train/fit.h"

#include <fmt/format.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <deque>

#include "train/checkpoint/checkpoints.h"
#include "train/optimizers.h"
#include "train/report/inspection.h"
#include "train/report/journal.h"
#include "train/skips.h"
#include "train/stop.h"
#include "train/tally.h"

namespace sluice::training {
namespace {

void time_loading(const Run& run, const Feed& feed) {
  const Options& options = run.options;
  run.console.log("start with arguments " + run.flags.describe());
  const std::int64_t batches = std::min(feed.batches_per_epoch, options.total_steps(feed.batches_per_epoch));
  const Stopwatch whole;
  Stopwatch window;
  for (std::int64_t index = 0; index < batches; ++index) {
    feed.batch(0, index).inputs.wait();
    if ((index + 1) % options.disp_batches != 0) continue;
    const double samples = static_cast<double>(options.disp_batches) * options.batch_size;
    run.console.log(fmt::format("Batch [{}]\tSpeed: {:.2f} samples/sec", index, samples / window.seconds()));
    window = {};
  }
  run.console.log(fmt::format("Epoch[0] Time cost={:.3f}", whole.seconds()));
}

void check_finite(const char* name, double loss, std::int64_t step) {
  if (std::isfinite(loss)) return;
  throw Error(fmt::format("the {} is {} at step {}: training has diverged; try a lower --lr", name,
                          std::isnan(loss) ? "NaN" : "infinite", step));
}

/// Represents a queued step whose loss has not been read yet.
struct Pending {
  Pending(const Array& mean_loss, const Batch& batch)
      : loss(to_device(mean_loss, cpu())),
        counts(batch.counts.value_or(Batch::Counts{batch.inputs.shape()[0], batch.targets.size()})) {}

  double add_to(Tally& tally) const {
    const auto value = loss.item<float>();
    tally.add_batch(value, counts.samples, counts.targets);
    return value;
  }

  Array loss;
  Batch::Counts counts;
};

class Loop {
 public:
  Loop(const Run& run, const Task& task)
      : task_(task),
        options_(run.options),
        world_(run.world),
        console_(run.console),
        total_steps_(options_.total_steps(task.training.batches_per_epoch)),
        schedule_(make_schedule(
            options_, task.scheduled_batches > 0 ? task.scheduled_batches : task.training.batches_per_epoch,
            total_steps_)),
        trainer_(task, options_, world_),
        in_step_(distribute_options(options_).store != parallel::StoreType::dist_async),
        inspection_(options_, world_),
        checkpoints_(run, task, trainer_.optimizers()),
        journal_(run, task, total_steps_),
        skips_(trainer_.optimizers(), console_, precision_of(options_) == DType::float16),
        vote_(world_),
        whole_(task),
        recent_(task) {
    resume();
  }

  History run() try {
    if (task_.validates_first && task_.validation.has_value() && queued_steps_ == 0)
      journal_.log_baseline(record(Record::Kind::validation, measure(*task_.validation), 0));
    for (; epoch_ * batches_per_epoch() < total_steps_; ++epoch_) {
      train_epoch();
      parallel::average_buffers(task_.model, world_);
      task_.model.eval();
      if (task_.validation.has_value() && ends_period(options_.val_period)) validate(*task_.validation);
      if (task_.after_epoch) task_.after_epoch(epoch_);
      if (saves_epoch() && !is_cut_short()) checkpoints_.save_epoch(epoch_ + 1, place(epoch_ + 1, 0));
      journal_.write_report();
    }
    checkpoints_.finish();
    if (queued_steps_ < first_step_) {
      console_.log(fmt::format("There is nothing left to train: the run ends at step {}", total_steps_));
      journal_.write_report();
    } else if (const std::int64_t pushed = pushed_in_training_ / own_steps(); pushed > 0) {
      console_.log(fmt::format("Rank 0 pushed {} bytes a step", pushed));
    }
    task_.model.eval();
    checkpoints_.export_network();
    return journal_.history();
  } catch (const Error& error) {
    try {
      journal_.write_report(error.what());
    } catch (const Error& second) {
      if (std::string_view(second.what()) != error.what()) console_.warn(second.what());
    }
    throw;
  }

 private:
  void resume() {
    io::Checkpointer& state = checkpoints_.state();
    state.track("epoch_sums", saved_whole_);
    state.track("recent_sums", saved_recent_);
    state.track("epoch_seconds", saved_seconds_);
    state.track("history", journal_.packed());
    const Place start = checkpoints_.resume();
    whole_.assign(saved_whole_);
    recent_.assign(saved_recent_);
    earlier_seconds_ = saved_seconds_;
    epoch_ = start.epoch;
    first_batch_ = start.batch;
    queued_steps_ = (epoch_ * batches_per_epoch()) + first_batch_;
    first_step_ = queued_steps_ + 1;
    inspection_.start(first_step_, total_steps_);
    journal_.start(whole_.readings());
  }

  /// Updates the loop state that a checkpoint saves, and returns the current position.
  Place place(std::int64_t epoch, std::int64_t batch) {
    finish_steps(0);
    saved_whole_.assign(whole_.to_array());
    saved_recent_.assign(recent_.to_array());
    saved_seconds_ = batch == 0 ? 0 : earlier_seconds_ + epoch_time_.seconds();
    return {.epoch = epoch, .batch = batch};
  }

  [[nodiscard]] std::int64_t batches_per_epoch() const { return task_.training.batches_per_epoch; }
  [[nodiscard]] std::int64_t last_step_of_epoch() const { return (epoch_ + 1) * batches_per_epoch(); }
  /// Counts the steps that this process has queued.
  [[nodiscard]] std::int64_t own_steps() const { return queued_steps_ - first_step_ + 1; }
  /// Returns whether `--max-steps` ends the run before this epoch is complete.
  [[nodiscard]] bool is_cut_short() const { return total_steps_ < last_step_of_epoch(); }
  /// Returns whether this epoch ends a period of `epochs` epochs. The last epoch always does.
  [[nodiscard]] bool ends_period(int epochs) const {
    return (epoch_ + 1) % epochs == 0 || total_steps_ <= last_step_of_epoch();
  }
  [[nodiscard]] bool saves_epoch() const {
    return checkpoints_.wanted() && ends_period(options_.save_period);
  }

  void train_epoch() {
    const std::int64_t batches = std::min(batches_per_epoch(), total_steps_ - (epoch_ * batches_per_epoch()));
    const std::int64_t first = std::exchange(first_batch_, 0);
    if (task_.before_pass && first == 0) task_.before_pass();
    wait_all();  // the first broadcast and the averaging of buffers are not part of a step
    const std::int64_t pushed_before = world_.traffic().bytes_pushed;
    epoch_time_ = {};
    Stopwatch window;
    std::int64_t window_start = first;
    for (std::int64_t index = first; index < batches; ++index) {
      queue_step(index);
      // With one step queued behind the running one, the device never idles and the log stays accurate.
      const bool window_ends = index % options_.disp_batches == 0;
      finish_steps(window_ends ? 0 : 1);
      if (window_ends) {
        wait_all();  // for the reductions and updates, which the loss does not depend on
        if (index > 0) whole_ += log_window(index, index + 1 - window_start, window.seconds());
        if (index > 0) skips_.log(epoch_, own_steps());
        window = {};
        window_start = index + 1;
      }
      if (checkpoints_.wanted()) save_if_due(index + 1, index + 1 == batches, window_ends);
    }
    finish_steps(0);
    skips_.log(epoch_, own_steps());
    if (total_steps_ <= last_step_of_epoch()) skips_.check_learned(first_step_ > 1);
    // Save before the epoch is closed, so that a longer run can continue the epoch.
    if (saves_epoch() && is_cut_short() && first <= batches)
      checkpoints_.save_epoch(epoch_ + 1, place(epoch_, batches));
    wait_all();
    pushed_in_training_ += world_.traffic().bytes_pushed - pushed_before;
    const Tally whole = (std::exchange(whole_, Tally(task_)) += take_recent()).summed_over(world_);
    journal_.add_pass(
        record(Record::Kind::train, whole, std::exchange(earlier_seconds_, 0) + epoch_time_.seconds()));
  }

  void save_if_due(std::int64_t batches_done, bool epoch_ends, bool window_ends) {
    checkpoints_.poll();
    const int signal = in_step_ || window_ends ? vote_.poll() : 0;
    const bool is_due = options_.save_steps > 0 && queued_steps_ % options_.save_steps == 0;
    if (signal != 0 || (is_due && !(epoch_ends && saves_epoch())))
      checkpoints_.save_step(place(epoch_, batches_done));
    if (signal == 0) return;
    checkpoints_.finish();
    console_.log(fmt::format("Stopped by {} after step {}; --resume goes on from there",
                             signal == SIGINT ? "SIGINT" : "SIGTERM", queued_steps_));
    journal_.write_report();
    throw Stopped{signal};
  }

  /// As in MXNet, an epoch's first batch counts in the first line's metrics, but not in its speed.
  Tally log_window(std::int64_t index, std::int64_t batches, double seconds) {
    Tally own = take_recent();
    Record line = record(Record::Kind::batch, in_step_ ? own.summed_over(world_) : own, seconds);
    line.samples = static_cast<double>(batches) * options_.batch_size * (in_step_ ? world_.processes() : 1);
    journal_.add_batches(line, index);
    return own;
  }

  void queue_step(std::int64_t index) {
    const std::int64_t step = ++queued_steps_;
    inspection_.before_step(step);
    const Batch batch = task_.training.batch(epoch_, index);
    const double rate = schedule_(step - 1);
    if (options_.lr_schedule == "step" && step > options_.warmup_steps + 1 && rate != schedule_(step - 2)) {
      console_.log(fmt::format("Update[{}]: Change learning rate to {:.5e}", step, rate));
    }
    if (step == first_step_ && options_.summary) console_.log_lines(trainer_.summary(batch));
    std::vector<Reading> sizes;
    const bool monitored = options_.monitor > 0 && step % options_.monitor == 0;
    pending_.emplace_back(monitored ? trainer_.train(batch, rate, sizes) : trainer_.train(batch, rate),
                          batch);
    for (const auto& [name, size] : sizes)
      console_.log(fmt::format("Batch: {:7} {:30} {:g}", step, name, size));
    if (step == first_step_) journal_.add_plan(trainer_);
    inspection_.after_step(step, trainer_, console_);
  }

  /// Waits until no more than `still_running` steps are unfinished.
  void finish_steps(std::size_t still_running) {
    while (pending_.size() > still_running) {
      const double loss = pending_.front().add_to(recent_);
      pending_.pop_front();
      const std::int64_t step = queued_steps_ - std::ssize(pending_);
      check_finite("loss", loss, step);
      checkpoints_.remove_displaced();
      console_.progress(step, total_steps_);
    }
  }

  Tally measure(const Feed& feed) {
    if (task_.before_pass) task_.before_pass();
    std::vector<Pending> steps;
    for (std::int64_t index = 0; index < feed.batches_per_epoch; ++index) {
      const Batch batch = feed.batch(epoch_, index);
      steps.emplace_back(trainer_.evaluate(batch), batch);
    }
    for (const Pending& step : steps) step.add_to(recent_);
    return take_recent().summed_over(world_);
  }

  void validate(const Feed& feed) {
    const Stopwatch time;
    const Tally whole = measure(feed);
    check_finite("validation loss", whole.readings().front().value, queued_steps_);
    journal_.add_pass(record(Record::Kind::validation, whole, time.seconds()));
  }

  Tally take_recent() {
    recent_.take_metrics();
    return std::exchange(recent_, Tally(task_));
  }

  [[nodiscard]] Record record(Record::Kind kind, const Tally& tally, double seconds) const {
    return {.kind = kind,
            .epoch = epoch_,
            .step = queued_steps_,
            .seconds = seconds,
            .samples = tally.samples(),
            .learning_rate = schedule_(queued_steps_ - 1),
            .readings = tally.readings(),
            .elapsed = journal_.elapsed()};
  }

  const Task& task_;
  const Options& options_;
  const parallel::Communicator& world_;
  Console& console_;
  std::int64_t total_steps_;
  optim::Schedule schedule_;
  Trainer trainer_;
  /// Is true if the processes step in lockstep. Otherwise they wait for each other only between epochs.
  bool in_step_;
  Inspection inspection_;
  Checkpoints checkpoints_;
  Journal journal_;
  SkipWatch skips_;
  StopVote vote_;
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
  std::int64_t pushed_in_training_ = 0;
  std::deque<Pending> pending_;
};

}  // namespace

History fit(const Run& run, const Task& task) {
  if (!run.options.test_io) return Loop(run, task).run();
  time_loading(run, task.training);
  return {};
}

}  // namespace sluice::training
