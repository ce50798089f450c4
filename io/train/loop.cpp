#include "io/train/loop.h"

#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/ops/movement.h>
#include <sluice/parallel/distribute.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <limits>
#include <utility>

#include "graph/parallel/data_parallel.h"
#include "io/train/feed.h"

namespace sluice::training::detail {

Pending::Pending(const Array& mean_loss, const Batch& batch)
    : loss(to_device(mean_loss, cpu())), samples(samples_of(batch)), weight(weight_of(batch)) {}

double Pending::add_to(Tally& tally) const {
  const auto value = loss.item<double>();
  tally.add_batch(value, samples, weight);
  return value;
}

Tally evaluate_feed(const Run& run, Trainer& trainer, const Feed& feed, std::int64_t epoch) {
  Tally::reset_metrics(run.task);
  std::vector<Pending> queued;
  for (std::int64_t index = 0; index < feed.batches_per_epoch(); ++index) {
    Batch batch = feed.batch(epoch, index);
    if (batch.filler > 0 && batch.filler >= samples_of(batch)) continue;
    batch = without_filler(std::move(batch));
    queued.emplace_back(trainer.evaluate(batch), batch);
  }
  Tally tally(run.task);
  for (const Pending& step : queued) step.add_to(tally);
  tally.take_metrics();
  return tally.summed_over(run.world);
}

Loop::Loop(Run& run)
    : run_(run),
      task_(run.task),
      options_(run.options),
      world_(run.world),
      training_(FeedAccess::for_rank(task_.training, world_, true)),
      validation_(FeedAccess::for_rank(task_.validation, world_, false)),
      total_steps_(run.planned_steps()),
      trainer_(task_, options_),
      best_(run),
      checkpoints_(run),
      inspection_(run),
      journal_(run),
      skips_(run),
      vote_(world_),
      whole_(task_),
      recent_(task_) {
  for (const optim::Optimizer& optimizer : task_.optimizers) {
    const sluice::detail::OptimizerState& state = sluice::detail::OptimizerAccess::state(optimizer);
    const auto* shared = dynamic_cast<const sluice::detail::DataParallelStep*>(state.shared.get());
    if (shared != nullptr && shared->is_async()) in_step_ = false;
    if (!task_.step) micro_batches_ = state.options().micro_batches;
  }
  Tally::reset_metrics(task_);
  resume();
}

void Loop::resume() {
  io::Checkpointer& state = checkpoints_.state();
  state.track("epoch_sums", saved_whole_);
  state.track("recent_sums", saved_recent_);
  state.track("epoch_seconds", saved_seconds_);
  state.track("history", journal_.packed());
  best_.track(state);
  const Place start = checkpoints_.resume();
  whole_.assign(saved_whole_);
  recent_.assign(saved_recent_);
  earlier_seconds_ = saved_seconds_;
  epoch_ = start.epoch;
  first_batch_ = start.batch;
  queued_steps_ = (epoch_ * batches_per_epoch()) + first_batch_;
  first_step_ = queued_steps_ + 1;
  if (best_.is_out_of_patience()) stop_early();
  inspection_.start(first_step_, total_steps_);
  journal_.start(queued_steps_);
}

Place Loop::place(std::int64_t epoch, std::int64_t batch) {
  finish_steps(0);
  saved_whole_.assign(whole_.to_array());
  saved_recent_.assign(recent_.to_array());
  saved_seconds_ = batch == 0 ? 0 : earlier_seconds_ + epoch_time_.seconds();
  return {.epoch = epoch, .batch = batch};
}

History Loop::train() try {
  History& history = journal_.history();
  if (!task_.model.training()) task_.model.train();
  run_epochs();
  task_.model.eval();
  inspection_.finish(queued_steps_);
  checkpoints_.close();
  if (history.signal != 0) {
    const bool resumes = options_.checkpoints.resume && options_.log != LogStyle::mxnet;
    run_.console.log(fmt::format("Stopped by {} after step {}; {} goes on from there",
                                 history.signal == SIGINT ? "SIGINT" : "SIGTERM", queued_steps_,
                                 resumes ? "the next run" : run_.spell("checkpoints.resume")));
    journal_.finish_report(queued_steps_);
    return history;
  }
  if (own_steps() == 0) {
    run_.console.log(fmt::format("There is nothing left to train: the run ends at step {}", total_steps_));
  } else if (history.stopped_early) {
    run_.console.log(fmt::format("Stopped early, after step {}", queued_steps_));
  }
  if (const std::int64_t pushed = pushed_in_training_ / std::max<std::int64_t>(own_steps(), 1); pushed > 0)
    run_.console.log(fmt::format("Rank 0 pushed {} bytes a step", pushed));
  if (task_.average.has_value()) optim::MovingAverage(*task_.average).copy_to_model();
  history.best_epoch = best_.finish();
  journal_.finish_report(queued_steps_);
  run_.console.hide_bar();
  const bool has_best = history.best_epoch.has_value() && options_.early_stopping.restore_best;
  if (has_best || task_.average.has_value()) checkpoints_.save_final_weights(has_best ? "best" : "averaged");
  checkpoints_.export_network();
  return history;
} catch (const std::exception& error) {
  try {
    journal_.finish_report(queued_steps_ - std::ssize(pending_), error.what());
  } catch (const Error& second) {
    if (std::string_view(second.what()) != error.what()) run_.console.warn(second.what());
  }
  throw;
}

void Loop::run_epochs() {
  if (options_.validate_first && validates() && queued_steps_ == 0) {
    const Modes modes(task_.model);
    task_.model.eval();
    journal_.log_baseline(validate(/*counts=*/false));
    modes.restore();
  }
  for (; epoch_ * batches_per_epoch() < total_steps_; ++epoch_) {
    if (!train_epoch()) return;
    const Modes modes(task_.model);
    task_.model.eval();
    close_epoch();
    modes.restore();
  }
}

bool Loop::train_epoch() {
  const std::int64_t first = std::exchange(first_batch_, 0);
  const std::int64_t steps_before = epoch_ * batches_per_epoch();
  const auto batches = [&] { return std::min(batches_per_epoch(), total_steps_ - steps_before); };
  if (first == 0 && task_.before_epoch) {
    run_.console.hide_bar();
    task_.before_epoch(epoch_);
    Tally::reset_metrics(task_);
  }
  wait_all();  // the first broadcast and the averaging of buffers are not part of a step
  const std::int64_t pushed_before = world_.traffic().bytes_pushed;
  epoch_time_ = {};
  Stopwatch window;
  window_samples_ = 0;
  for (std::int64_t index = first; index < batches(); ++index) {
    queue_step(index);
    // With one step queued behind the running one, the device never idles and the log stays accurate.
    const bool window_ends = index % options_.log_every == 0;
    finish_steps(window_ends ? 0 : 1);
    if (window_ends) {
      wait_all();  // for the reductions and updates, which the loss does not depend on
      const auto samples = static_cast<double>(std::exchange(window_samples_, 0));
      // As in MXNet, an epoch's first batch counts in the first window's metrics, but not in its speed.
      if (index > 0) log_window(index, samples, window.seconds());
      window = {};
    }
    if (!save_or_stop(index + 1, window_ends)) return false;
  }
  finish_steps(0);
  // The vote lags, and a wish must not outlast its epoch.
  if (task_.after_step && vote_.decide(wishes_to_stop_ ? kCallbackVote : 0) != 0) stop_early();
  warn_of_bad_samples(training_);
  skips_.log(epoch_, updates_);
  if (is_last_epoch()) skips_.check_learned(first_step_ > 1);
  // Save before the epoch is closed, so that a longer run can continue the epoch.
  if (saves_epoch() && is_cut_short()) {
    if (first <= batches()) checkpoints_.save_epoch(epoch_ + 1, place(epoch_, batches()));
  } else if (saves_epoch() && first < batches() && (task_.after_epoch || validates_epoch())) {
    // A validation that throws, runs out of memory or loses a rank must not cost the epoch.
    checkpoints_.save_as_precaution(place(epoch_, batches()));
  }
  wait_all();
  pushed_in_training_ += world_.traffic().bytes_pushed - pushed_before;
  recent_.take_metrics();
  whole_ += std::exchange(recent_, Tally(task_));
  const Tally whole = std::exchange(whole_, Tally(task_)).summed_over(world_);
  journal_.add_pass(
      record(Record::Kind::train, &whole, std::exchange(earlier_seconds_, 0) + epoch_time_.seconds()));
  return true;
}

void Loop::close_epoch() {
  parallel::average_buffers(task_.model, world_);
  if (validates_epoch()) journal_.add_pass(validate(/*counts=*/true));
  if (best_.is_out_of_patience()) stop_early();
  journal_.end_epoch(is_last_epoch());
  if (task_.after_epoch) {
    run_.console.hide_bar();
    call(task_.after_epoch, {});
    if (vote_.decide(wishes_to_stop_ ? kCallbackVote : 0) != 0) stop_early();
    journal_.end_epoch(is_last_epoch());
    Tally::reset_metrics(task_);
  }
  if (saves_epoch() && !is_cut_short()) checkpoints_.save_epoch(epoch_ + 1, place(epoch_ + 1, 0));
  journal_.update_report(queued_steps_, /*least_age=*/1);
}

void Loop::queue_step(std::int64_t index) {
  const std::int64_t step = queued_steps_ + 1;
  inspection_.before_step(step);
  const Batch batch = training_.batch(epoch_, index);
  if (options_.schedule) {
    const double rate = options_.schedule(step - 1);
    for (optim::Optimizer optimizer : task_.optimizers) {
      if (rate != optimizer.learning_rate()) optimizer.set_learning_rate(rate);
    }
  }
  if (step == first_step_ && options_.inspect.summary) run_.console.log_lines(trainer_.summary(batch));
  std::vector<Reading> sizes;
  const bool monitored = options_.inspect.monitor > 0 && step % options_.inspect.monitor == 0;
  const bool accumulates = (index + 1) % micro_batches_ != 0 && index + 1 < batches_per_epoch();
  const Array loss = trainer_.train(batch, accumulates, monitored ? &sizes : nullptr);
  window_samples_ += pending_.emplace_back(loss, batch).samples;
  queued_steps_ = step;
  if (!accumulates) ++updates_;
  if (task_.after_step) call(task_.after_step, loss);
  for (const auto& [name, size] : sizes)
    run_.console.log(fmt::format("Batch: {:7} {:30} {:g}", step, name, size));
  if (step == first_step_) journal_.add_plan(trainer_);
  inspection_.after_step(step, trainer_);
}

void Loop::finish_steps(std::size_t still_running) {
  while (pending_.size() > still_running) {
    const double loss = pending_.front().add_to(recent_);
    const bool counts = pending_.front().weight != 0;
    pending_.pop_front();
    const std::int64_t step = queued_steps_ - std::ssize(pending_);
    if (counts) check_finite("loss", loss, step, step - 1);
    checkpoints_.remove_displaced();
    run_.console.progress(step, total_steps_);
  }
}

void Loop::log_window(std::int64_t index, double samples, double seconds) {
  recent_.take_metrics();
  const Tally own = std::exchange(recent_, Tally(task_));
  whole_ += own;
  const Tally all = in_step_ ? own.summed_over(world_) : own;
  Record line = record(Record::Kind::batch, &all, seconds);
  line.samples = samples * world_.size() / (in_step_ ? 1 : world_.processes());
  journal_.add_batches(line, index);
  skips_.log(epoch_, updates_);
  journal_.update_report(queued_steps_, /*least_age=*/30);
}

bool Loop::save_or_stop(std::int64_t batches_done, bool window_ends) {
  const bool saves = checkpoints_.wanted();
  if (saves) checkpoints_.poll();
  // A vote is a collective, so several ranks take one at every step only where a signal cannot wait.
  const bool votes = world_.size() == 1 || (saves && (in_step_ || window_ends)) ||
                     (task_.after_step && in_step_ && window_ends);
  const int own = std::max(saves ? StopSignals::received() : 0, wishes_to_stop_ ? kCallbackVote : 0);
  const int vote = votes ? vote_.poll(own) : 0;
  if (vote == kCallbackVote) stop_early();
  const int signal = vote == kCallbackVote ? 0 : vote;
  const std::int64_t period = options_.checkpoints.every_steps;
  const bool epoch_ends = queued_steps_ == std::min(last_step_of_epoch(), total_steps_);
  const bool is_due = period > 0 && queued_steps_ % period == 0 && !(epoch_ends && saves_epoch());
  if (signal != 0 || is_due) checkpoints_.save_step(place(epoch_, batches_done));
  journal_.history().signal = signal;
  return signal == 0;
}

void Loop::stop_early() {
  if (queued_steps_ >= total_steps_) return;
  total_steps_ = queued_steps_;
  journal_.history().stopped_early = true;
}

void Loop::call(const std::function<void(Progress&)>& callback, const Array& loss) {
  Progress progress{.epoch = epoch_,
                    .step = queued_steps_,
                    .history = journal_.history(),
                    .loss = loss,
                    .log = [this](const std::string& line) { run_.console.log(line); }};
  callback(progress);
  wishes_to_stop_ = wishes_to_stop_ || progress.stop;
}

Record Loop::validate(bool counts) {
  if (!task_.average.has_value()) return validate_as_it_is(counts);
  const auto averaged = optim::MovingAverage(*task_.average).use();
  return validate_as_it_is(counts);
}

Record Loop::validate_as_it_is(bool counts) {
  const Stopwatch time;
  if (task_.before_validation) task_.before_validation();
  Record measured = record(Record::Kind::validation, nullptr, 0);
  if (validation_.defined()) {
    const Tally tally = evaluate_feed(run_, trainer_, validation_, epoch_);
    measured = record(Record::Kind::validation, &tally, 0);
    check_finite("validation loss", measured.at("loss"), queued_steps_, queued_steps_);
    warn_of_bad_samples(validation_);
  }
  if (task_.measure) {
    run_.console.hide_bar();
    for (Reading& reading : task_.measure()) measured.readings.push_back(std::move(reading));
    std::vector<std::string> names;
    for (const Reading& reading : measured.readings) names.push_back(reading.name);
    // Without a feed, the task may measure a loss of its own.
    if (const auto loss = std::ranges::find(names, "loss"); loss != names.end()) names.erase(loss);
    Tally::check_names(names);
  }
  if (counts) best_.add(measured);
  if (task_.after_validation) task_.after_validation();
  Tally::reset_metrics(task_);
  measured.seconds = time.seconds();
  measured.elapsed = journal_.elapsed();
  return measured;
}

void Loop::warn_of_bad_samples(const Feed& feed) {
  for (const std::string& fault : FeedAccess::skipped(feed)) {
    if (bad_samples_.insert(fault).second) run_.console.warn("Skipped " + fault);
  }
}

void Loop::check_finite(const char* name, double loss, std::int64_t step, std::int64_t updates) const {
  if (std::isfinite(loss)) return;
  const std::string cause =
      updates == 0 ? "no weight has changed yet, so check the data, the first weights and the loss"
                   : "training has diverged, or a sample is bad; try a lower " + run_.spell("learning rate");
  throw Error(fmt::format("the {} is {} at step {}: {}; {}", name, std::isnan(loss) ? "NaN" : "infinite",
                          step, cause,
                          std::isnan(loss) ? "SLUICE_DETECT_NANS=1 finds its source"
                                           : "an impossible target makes it infinite too"));
}

Record Loop::record(Record::Kind kind, const Tally* tally, double seconds) const {
  return {.kind = kind,
          .epoch = epoch_,
          .step = queued_steps_,
          .seconds = seconds,
          .samples = tally == nullptr ? 0 : tally->samples(),
          .learning_rate = task_.optimizers.empty() ? std::numeric_limits<double>::quiet_NaN()
                                                    : task_.optimizers.front().learning_rate(),
          .readings = tally == nullptr ? std::vector<Reading>() : tally->readings(),
          .elapsed = journal_.elapsed()};
}

}  // namespace sluice::training::detail
