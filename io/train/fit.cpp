// Checks the arguments of `fit`, joins the ranks, and holds the signals while the loop runs.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/numerics.h>
#include <sluice/ops/creation.h>
#include <sluice/parallel/distribute.h>
#include <sluice/train.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "graph/optim/optimizer.h"
#include "io/train/feed.h"
#include "io/train/loop.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::training {
namespace detail {
namespace {

using sluice::detail::require;

void check_task(const Task& task, const FitOptions& options) {
  require(sluice::detail::active_recorder() == nullptr, "call it outside the compiled function");
  require(task.training.defined(),
          "the task has no training feed; for a loss that needs no data, give steps(N)");
  require(task.training.batches_per_epoch() > 0, "the training feed has no batches");
  // One of several ranks may have no share of the validation.
  require(!task.validation.defined() || task.validation.batches_per_epoch() > 0 || options.world.size() > 1,
          "the validation feed has no batches");
  require(task.loss || task.step, "the task needs a loss or a step");
  require(task.step || task.optimizers.size() == 1,
          "a task without a step needs exactly one optimiser, but has {}", task.optimizers.size());
  require(task.loss || !task.validation.defined(), "a validation feed needs a loss, beside the step");
  require(task.loss || !options.inspect.summary, "a summary needs a loss that calls the model");
  require(!runs_eagerly(task, options) ||
              (options.inspect.graph_dot.empty() && options.inspect.memory_svg.empty()),
          "{} and {} need a compiled step, but this run is eager",
          spelling(options.info, "inspect.graph_dot"), spelling(options.info, "inspect.memory_svg"));
  Tally::check_names(Tally::metric_names(task));
}

void check_early_stopping(const Task& task, const EarlyStopping& options) {
  if (!BestValidation::is_wanted(options)) return;
  require(options.minimize.empty() || options.maximize.empty(),
          "early stopping can minimize {:?} or maximize {:?}, but not both", options.minimize,
          options.maximize);
  require(task.validation.defined() || task.measure, "early stopping needs a validation feed or a measure");
  std::vector<std::string> names = Tally::metric_names(task);
  names.insert(names.begin(), "loss");
  const std::string name = options.minimize + options.maximize;
  require(name.empty() || task.measure || std::ranges::count(names, name) > 0,
          "early stopping watches {:?}, but validation has only {}", name,
          fmt::format("{:?}", fmt::join(names, ", ")));
}

void check_ranges(const FitOptions& options) {
  const auto at_least = [&](const char* name, double value, double least) {
    require(value >= least, "{} must be at least {}, but is {}", spelling(options.info, name), least, value);
  };
  at_least("epochs", static_cast<double>(options.epochs), 1);
  at_least("max_steps", static_cast<double>(options.max_steps), 0);
  at_least("validate_every", options.validate_every, 1);
  at_least("log_every", options.log_every, 1);
  at_least("early_stopping.patience", options.early_stopping.patience, 0);
  at_least("early_stopping.min_delta", options.early_stopping.min_delta, 0);
  at_least("checkpoints.load_epoch", options.checkpoints.load_epoch.value_or(0), 0);
  at_least("checkpoints.every_epochs", options.checkpoints.every_epochs, 1);
  at_least("checkpoints.every_steps", static_cast<double>(options.checkpoints.every_steps), 0);
  at_least("checkpoints.keep", options.checkpoints.keep, 0);
  at_least("inspect.monitor", options.inspect.monitor, 0);
  at_least("inspect.profile_steps", options.inspect.profile_steps, 1);
  require(options.precision == DType::float32 || options.precision == DType::float16 ||
              options.precision == DType::bfloat16,
          "the precision must be float32, which leaves the model's types alone, float16 or bfloat16, not {}",
          to_string(options.precision));
}

void check_files(const FitOptions& options) {
  const auto spell = [&](const char* name) { return spelling(options.info, name); };
  const CheckpointOptions& saving = options.checkpoints;
  for (const auto& [name, given] : {std::pair{"checkpoints.load_epoch", saving.load_epoch.has_value()},
                                    {"checkpoints.resume", saving.resume},
                                    {"checkpoints.every_epochs", saving.every_epochs != 1},
                                    {"checkpoints.every_steps", saving.every_steps != 0}})
    require(!given || !saving.prefix.empty(), "{} needs {}", spell(name), spell("checkpoints.prefix"));
  require(!saving.resume || !saving.load_epoch.has_value(), "give {} or {}, but not both",
          spell("checkpoints.resume"), spell("checkpoints.load_epoch"));
  require(!saving.prefix.ends_with('/'), "{} takes the start of a file's name, as in {}model",
          spell("checkpoints.prefix"), saving.prefix);

  std::map<std::string, const char*> users;
  for (const auto& [name, path] : {std::pair{"metrics_file", &options.metrics_file},
                                   {"report", &options.report},
                                   {"inspect.profile", &options.inspect.profile},
                                   {"inspect.graph_dot", &options.inspect.graph_dot},
                                   {"inspect.memory_svg", &options.inspect.memory_svg}}) {
    if (path->empty()) continue;
    const auto [user, is_first] = users.emplace(std::filesystem::absolute(*path).lexically_normal(), name);
    require(is_first, "{} and {} both name {}", spell(user->second), spell(name), *path);
  }
}

/// Makes the optimisers average their gradients, once it is certain that no rank will wait for a missing
/// step.
void join_ranks(const Run& run, Where where) {
  const parallel::Communicator& world = run.world;
  if (world.size() == 1) return;
  const Feed& feed = run.task.training;
  const std::vector<std::int64_t> counts =
      all_gather(array(std::vector{feed.batches_per_epoch()}, {1}, cpu()), world).to_vector<std::int64_t>();
  if (std::ranges::count(counts, counts.front()) != world.size()) {
    throw Error(fmt::format("fit: the ranks need equally many training batches, but have {}",
                            fmt::join(counts, ", ")),
                where);
  }
  if (FeedAccess::shards(FeedAccess::for_rank(feed, world, true)) == 1) {
    run.console.warn(fmt::format(
        "The loader is not sharded; unless each of the {} ranks has its own data, set its shard and shards",
        world.size()));
  }
  for (optim::Optimizer optimizer : run.task.optimizers) {
    if (sluice::detail::OptimizerAccess::state(optimizer).shared == nullptr)
      parallel::distribute(run.task.model, optimizer, world, {}, where);
  }
}

}  // namespace
}  // namespace detail

void check_options(const FitOptions& options) {
  detail::check_ranges(options);
  detail::check_files(options);
}

History fit(const Task& task, const FitOptions& options, Where where) {
  sluice::detail::checked_call("fit", where, [&] {
    detail::check_task(task, options);
    detail::check_early_stopping(task, options.early_stopping);
    check_options(options);
  });
  const bool saves = !options.checkpoints.prefix.empty();
  History history;
  int signal = 0;
  {
    std::optional<detail::StopSignals> signals;
    if (saves) signals.emplace();
    detail::Run run{.task = task, .options = options};
    detail::join_ranks(run, where);
    if (saves && task.optimizers.empty() && task.state.empty())
      run.console.warn("The task lists no optimiser and no state, so its checkpoints hold only the model");
    history = detail::Loop(run).train();
    // No process may let a signal end it, or go on to read the checkpoint, before rank 0 has written it.
    if (saves && options.world.size() > 1) parallel::barrier(options.world);
    // A signal that came after the last vote has stopped nothing, but is not swallowed either.
    if (saves) signal = history.signal != 0 ? history.signal : detail::StopSignals::received();
  }
  if (!saves || !options.checkpoints.exit_on_signal) return history;
  if (options.world.size() > 1) parallel::barrier(options.world);  // until all have let go of the signals
  if (signal != 0) detail::StopSignals::deliver(signal);
  return history;
}

Record evaluate(const Task& task, const Feed& data, const FitOptions& options, Where where) {
  sluice::detail::checked_call("evaluate", where, [&] {
    detail::require(task.loss != nullptr, "the task has no loss");
    detail::require(data.defined(), "the feed is undefined");
  });
  const detail::Stopwatch time;
  const detail::Run run{.task = task, .options = options};
  detail::Trainer trainer(task, options);
  const detail::Modes modes(task.model);
  task.model.eval();
  if (task.before_validation) task.before_validation();
  const detail::Tally tally =
      detail::evaluate_feed(run, trainer, detail::FeedAccess::for_rank(data, run.world, false), 0);
  if (task.after_validation) task.after_validation();
  modes.restore();
  return {.kind = Record::Kind::validation,
          .seconds = time.seconds(),
          .samples = tally.samples(),
          .learning_rate = std::numeric_limits<double>::quiet_NaN(),
          .readings = tally.readings(),
          .elapsed = time.seconds()};
}

}  // namespace sluice::training
