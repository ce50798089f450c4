#include "train/fit.h"

#include <fmt/format.h>

#include <algorithm>

#include "train/optimizers.h"
#include "train/outputs.h"

namespace sluice::training {
namespace {

void time_loading(const Run& run, const Feed& feed) {
  const Options& options = run.options;
  run.console.log("start with arguments " + run.flags.describe());
  const std::int64_t count =
      std::min(feed.batches_per_epoch(), options.total_steps(feed.batches_per_epoch()));
  const Stopwatch whole;
  Stopwatch window;
  for (std::int64_t index = 0; index < count; ++index) {
    feed.batch(0, index)[0].wait();
    if ((index + 1) % options.disp_batches != 0) continue;
    const double samples = static_cast<double>(options.disp_batches) * options.batch_size;
    run.console.log(fmt::format("Batch [{}]\tSpeed: {:.2f} samples/sec", index, samples / window.seconds()));
    window = {};
  }
  run.console.log(fmt::format("Epoch[0] Time cost={:.3f}", whole.seconds()));
}

/// Returns a callback that logs each drop of a step schedule, as MXNet does.
std::function<void(Progress&)> log_drops(const optim::Schedule& schedule, std::int64_t warmup_steps) {
  return [=](const Progress& progress) {
    const std::int64_t step = progress.step;
    if (step > warmup_steps + 1 && schedule(step - 1) != schedule(step - 2))
      progress.log(fmt::format("Update[{}]: Change learning rate to {:.5e}", step, schedule(step - 1)));
  };
}

}  // namespace

History fit(const Run& run, Task task, std::int64_t scheduled_batches) {
  const Options& flags = run.options;
  if (flags.test_io) {
    time_loading(run, task.training);
    return {};
  }
  const std::int64_t per_epoch = task.training.batches_per_epoch();
  const std::int64_t total = flags.total_steps(per_epoch);
  FitOptions options = fit_options(flags, run.flags);
  options.schedule = make_schedule(flags, scheduled_batches > 0 ? scheduled_batches : per_epoch, total);
  options.world = run.world;
  options.info.program = run.program;
  if (task.optimizers.empty()) task.optimizers = {start_optimizer(task.model, flags, run.world)};
  if (flags.lr_schedule == "step" && options.schedule(total - 1) != flags.lr)
    task.after_step = log_drops(options.schedule, flags.warmup_steps);
  const bool lacks_onnx = !SLUICE_EXPORTS_ONNX && task.save_onnx && !flags.model_prefix.empty();
  if (lacks_onnx) task.save_onnx = nullptr;

  options.info.seconds_before = run.since_start.seconds();
  History history = fit(task, options);
  if (history.signal != 0) throw Stopped{history.signal};
  if (lacks_onnx && run.world.rank() == 0) {
    const std::string path = flags.model_prefix + ".onnx";
    remove_file(path);
    run.console.warn(
        fmt::format("the network is in the checkpoint, but not in {}: Sluice was built without ONNX", path));
  }
  return history;
}

}  // namespace sluice::training
