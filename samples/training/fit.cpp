#include "training/fit.h"

#include <fmt/format.h>
#include <fmt/ostream.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "models/models.h"
#include "training/console.h"
#include "training/trainer.h"

namespace sluice::training {
namespace {

/// The speed of the batches between two log lines.
std::string speed(const Stopwatch& window, const Options& options) {
  const double samples = static_cast<double>(options.disp_batches) * options.batch_size;
  return fmt::format("Speed: {:.2f} samples/sec", samples / window.seconds());
}

void time_loading(const Feed& feed, const Options& options, const Console& console) {
  const std::int64_t batches = std::min(feed.batches_per_epoch, options.total_steps(feed.batches_per_epoch));
  Stopwatch window;
  for (std::int64_t index = 0; index < batches; ++index) {
    feed.batch(0, index).images.wait();
    if ((index + 1) % options.disp_batches == 0) {
      console.log(fmt::format("Batch [{}]\t{}", index, speed(window, options)));
      window = {};
    }
  }
}

class Loop {
 public:
  Loop(nn::Module& model, const Job& job, const Options& options, Console& console)
      : job_(job),
        options_(options),
        console_(console),
        trainer_(model, options),
        total_steps_(options.total_steps(job.training.batches_per_epoch)) {}

  void run() {
    for (std::int64_t epoch = 0; queued_steps_ < total_steps_; ++epoch) {
      const Stopwatch time;
      log_score(epoch, "Train", train_epoch(epoch));
      console_.log(fmt::format("Epoch[{}] Time cost={:.3f}", epoch, time.seconds()));
      if (job_.validation.batches_per_epoch > 0) log_score(epoch, "Validation", validate(epoch));
    }
  }

 private:
  Score train_epoch(std::int64_t epoch) {
    const std::int64_t batches = std::min(job_.training.batches_per_epoch, total_steps_ - queued_steps_);
    Score whole;
    Stopwatch window;
    for (std::int64_t index = 0; index < batches; ++index) {
      queue_step(job_.training.batch(epoch, index));
      // With one step queued behind the running one the device never idles, and the log stays true.
      const bool window_ends = index % options_.disp_batches == 0;
      finish_steps(window_ends ? 0 : 1);
      if (!window_ends) continue;
      if (index > 0) {
        const Score recent = trainer_.take_score();
        console_.log(fmt::format("Epoch[{}] Batch [{}]\t{}\t{}", epoch, index, speed(window, options_),
                                 fmt::join(recent.describe(), "\t")));
        whole += recent;
      }
      window = {};
    }
    finish_steps(0);
    return whole += trainer_.take_score();
  }

  void queue_step(const io::Batch& batch) {
    const std::int64_t update = ++queued_steps_;
    const Schedule& schedule = job_.schedule;
    const double rate = schedule.rate(update);
    if (schedule.logged && rate != schedule.rate(update - 1)) {
      console_.log(fmt::format("Update[{}]: Change learning rate to {:.5e}", update, rate));
    }
    unread_losses_.push_back(to_device(trainer_.train(batch, rate), cpu()));
    if (const auto plan = update == 1 ? trainer_.memory_plan() : std::nullopt) {
      console_.log(fmt::format("Memory plan: {}", fmt::streamed(*plan)));
    }
  }

  /// Waits until no more than `still_running` steps are unfinished.
  void finish_steps(std::size_t still_running) {
    while (unread_losses_.size() > still_running) {
      const auto loss = unread_losses_.front().item<float>();
      unread_losses_.pop_front();
      const std::int64_t step = queued_steps_ - std::ssize(unread_losses_);
      if (!std::isfinite(loss)) {
        throw Error(fmt::format("the loss is {} at step {}: training has diverged; try a lower --lr",
                                std::isnan(loss) ? "NaN" : "infinite", step));
      }
      console_.progress(step, total_steps_);
    }
  }

  Score validate(std::int64_t epoch) {
    for (std::int64_t index = 0; index < job_.validation.batches_per_epoch; ++index) {
      trainer_.evaluate(job_.validation.batch(epoch, index));
    }
    return trainer_.take_score();
  }

  void log_score(std::int64_t epoch, const char* data, const Score& score) const {
    for (const std::string& metric : score.describe()) {
      console_.log(fmt::format("Epoch[{}] {}-{}", epoch, data, metric));
    }
  }

  const Job& job_;
  const Options& options_;
  Console& console_;
  Trainer trainer_;
  std::int64_t total_steps_;
  std::int64_t queued_steps_ = 0;
  std::deque<Array> unread_losses_;
};

}  // namespace

void fit(const Job& job, const Options& options) {
  if (options.top_k > options.num_classes) {
    throw Error(fmt::format("--top-k {} is more than the {} classes", options.top_k, options.num_classes));
  }
  nn::Sequential model = models::make(
      options.network,
      {.image_shape = job.image_shape, .classes = options.num_classes, .layers = options.num_layers});
  Console console;
  console.log("start with arguments " + job.arguments);
  if (options.test_io != 0) {
    time_loading(job.training, options, console);
    return;
  }
  console.log(fmt::format("Training {} with {} parameters on {}", options.network,
                          models::count_parameters(model), to_string(default_device())));
  Loop(model, job, options, console).run();
}

}  // namespace sluice::training
