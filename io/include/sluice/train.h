// Declares the training loop. It validates, logs, draws a progress bar, saves checkpoints, stops cleanly on a
// signal, resumes exactly, trains on several ranks and writes a report. See docs/training.md.
//
//   optim::Adam adam(net.parameters());
//   metrics::Accuracy accuracy;
//   const auto loss = [&](const training::Batch& batch) {
//     const Array scores = net(batch[0]);
//     accuracy.add(scores, batch[1]);
//     return cross_entropy(scores, batch[1]);
//   };
//   training::fit({.model = net, .optimizers = {adam}, .training = training::batches({x, y}),
//                  .validation = test_loader, .loss = loss, .metrics = {{"accuracy", accuracy}}},
//                 {.epochs = 5, .checkpoints = {.prefix = "run/net", .resume = true}, .report = "run.html"});
#pragma once

#include <sluice/graph.h>
#include <sluice/io/checkpoint.h>
#include <sluice/metrics.h>
#include <sluice/nn/module.h>
#include <sluice/optim.h>
#include <sluice/optim/moving_average.h>
#include <sluice/optim/schedule.h>
#include <sluice/parallel/communicator.h>
#include <sluice/train/feed.h>
#include <sluice/train/history.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::training {

namespace detail {
class Tally;
}  // namespace detail

/// Names a figure that is logged beside the loss, for training and for validation.
class Metric {
 public:
  /// Computes a figure from a record that has the loss and the metrics listed before it.
  using Formula = std::function<double(const Record&)>;

  /// Logs a running metric, to which the task's `loss` or `step` adds. `fit` reads it, sums it over the ranks
  /// and resets it.
  Metric(std::string name, const metrics::Metric& running);
  Metric(std::string name, const metrics::Perplexity& running);
  /// Logs a function of other figures, such as F1 or the root of a mean:
  /// `{"rmse", [](const Record& means) { return std::sqrt(means.at("loss")); }}`.
  Metric(std::string name, Formula formula);

 private:
  friend class detail::Tally;

  std::string name_;
  std::optional<metrics::Metric> running_;
  bool is_exponential_ = false;
  Formula formula_;
};

/// Names something outside the model and the optimisers that checkpoints save and restore.
struct State {
  /// Takes whatever `io::Checkpointer::track` does, such as another module, an array, a `std::int64_t`, a
  /// `double` or a string. It must outlive the call to `fit`.
  template <typename Tracked>
  State(const std::string& name, Tracked& tracked, Where where = Where::current())
      : track([name, &tracked, where](io::Checkpointer& saved) { saved.track(name, tracked, where); }) {}

  /// Adds the state to a checkpointer.
  std::function<void(io::Checkpointer&)> track;
};

/// Tells a callback where the run is, and lets it end the run.
struct Progress {
  /// Counts from 0.
  std::int64_t epoch = 0;
  /// Counts the steps taken so far, including those from before a resume.
  std::int64_t step = 0;
  /// Holds the records so far. After an epoch, they include its training and its validation.
  const History& history;
  /// After a step, holds its loss. Reading it waits for the step, which leaves the device idle for a moment.
  Array loss{};
  /// Writes a line to the log, above the progress bar, on rank 0.
  std::function<void(const std::string& line)> log{};
  /// Set it to end the run, which then saves as its last epoch would. One rank's wish stops them all. After a
  /// step it also validates first, and several ranks may take up to 2 × `log_every` more steps to agree.
  bool stop = false;
};

/// Says what to train, and on what. It needs a model, a `training` feed, and either a `loss` with one
/// optimiser or a `step`. Designated initialisers must follow the order of the members.
struct Task {
  /// Holds every network that is trained. If it is in training mode, submodules that were put into evaluation
  /// mode stay so. Otherwise `fit` puts it all into training mode.
  nn::Module& model;
  /// Lists the optimisers, which are saved, follow the schedule, and average their gradients over the ranks.
  /// One with `StepOptions::micro_batches` accumulates the `loss` of that many batches for each update.
  /// With `optim::Lbfgs` the run is eager, and the training metrics cover every evaluation of its search.
  std::vector<optim::Optimizer> optimizers{};
  /// Gives the batches to train on. All ranks must have equally many.
  Feed training{};
  /// Gives the batches on which `loss` is measured after each epoch, in evaluation mode and under `NoGrad`.
  Feed validation{};

  /// Returns a batch's mean loss, with one element, and adds to the metrics. It is compiled unless
  /// `FitOptions::eager` is set, so it cannot read values.
  std::function<Array(const Batch&)> loss{};
  /// Replaces `loss` in training, for a GAN or any other update. It updates the weights itself, and
  /// returns the loss to log. It is compiled likewise.
  std::function<Array(const Batch&)> step{};
  /// Lists the figures to log beside the loss.
  std::vector<Metric> metrics{};
  /// Returns figures that are no mean over batches, such as AUC or the error against a known solution. Every
  /// rank calls it eagerly at each validation, in evaluation mode. It needs no `validation` feed.
  std::function<std::vector<Reading>()> measure{};
  /// If this is set, each update is followed by one of the average. Checkpoints save it, validation uses it,
  /// and at the end the model and PREFIX-final.safetensors are given its values.
  std::optional<optim::MovingAverage> average{};
  /// Lists what else an exact resume needs, as in `{{"teacher", teacher}, {"draws", count}}`.
  std::vector<State> state{};

  /// Is called before an epoch's first step, and so not when a run resumes in the middle of the epoch.
  std::function<void(std::int64_t epoch)> before_epoch{};
  /// Is called eagerly once each step is queued.
  std::function<void(Progress&)> after_step{};
  /// These are called around each validation, as for resetting a recurrent state.
  std::function<void()> before_validation{};
  std::function<void()> after_validation{};
  /// Is called after each epoch's validation and before its checkpoint, with the model in evaluation mode.
  std::function<void(Progress&)> after_epoch{};

  /// Records gradients in validation too, for a `loss` that calls `grad`, as a physics-informed one does.
  bool validates_with_gradients = false;
  /// Names the model in the log and the report.
  std::string name{};
  /// Goes into every checkpoint. A run whose "classes" or "alphabet" differ from its checkpoint's is refused.
  std::map<std::string, std::string> metadata{};
  /// Exports the trained model with `io::save_onnx`. If there are checkpoints, rank 0 calls it at the end,
  /// with PREFIX.onnx and `metadata`.
  std::function<void(const std::string& path, const std::map<std::string, std::string>& metadata)>
      save_onnx{};
};

/// Says where a run is saved, and where it starts. A run never replaces another's files unless `overwrite` is
/// set, and two runs cannot use one prefix at once.
struct CheckpointOptions {
  /// Saves PREFIX-0001.safetensors after the first epoch, and so on, and creates their folder.
  /// `io::load_weights` reads them too. If the prefix is empty, nothing is saved.
  std::string prefix{};
  /// Goes on from the newest checkpoint, if there is one.
  bool resume = false;
  /// Goes on from the checkpoint of this number, or from MXNet's PREFIX-NNNN.params.
  std::optional<int> load_epoch{};
  /// Removes the checkpoints under the prefix that this run does not go on from, once it has taken a step.
  bool overwrite = false;
  /// Sets the epochs between checkpoints. The last epoch always has one.
  int every_epochs = 1;
  /// If this is not 0, it sets the steps between saves to PREFIX-step.safetensors.
  std::int64_t every_steps = 0;
  /// If this is not 0, only so many of the newest epochs' checkpoints are kept.
  int keep = 0;
  /// With a prefix, SIGINT and SIGTERM save the run at the next step. The signal is then raised again, which
  /// ends the program unless it has a handler. If this is false, `fit` instead returns with `History::signal`
  /// set.
  bool exit_on_signal = true;
};

/// Watches a figure of the validation, and leaves the model with the weights that gave the best. It is off by
/// default. If only `patience` is given, it watches the loss.
struct EarlyStopping {
  /// One of these names "loss" or a metric, and says whether lower or higher is better.
  std::string minimize{};
  std::string maximize{};
  /// Ends the run after this many validations in a row without improvement. With 0 it runs to its end.
  int patience = 0;
  /// A figure must improve by more than this to count.
  double min_delta = 0;
  /// Puts the best weights and buffers back at the end. Until then the host and the checkpoints hold a copy.
  bool restore_best = true;
};

/// Selects what the log, on stderr, looks like. Warnings are always printed.
enum class LogStyle : std::uint8_t {
  /// Prints a line for each epoch. Of more than 100 epochs, it prints at most one a second, and the last.
  plain,
  /// Prints the lines of MXNet's `fit`, which count epochs from 0.
  mxnet,
  /// Prints no progress and no bar.
  quiet,
};

/// Asks for views into the model and its step. An empty path means no file.
struct InspectOptions {
  /// Logs each layer's output shape and number of parameters, for the `loss` of the first batch.
  bool summary = false;
  /// If this is not 0, logs the root mean square of each layer's output and each parameter every so many
  /// steps.
  int monitor = 0;
  /// Writes a trace for Perfetto, and logs its summary. Process N above 0 inserts `.N` before the extension.
  std::string profile{};
  /// Sets the steps in the trace, which follow two that warm up.
  int profile_steps = 20;
  /// These write the compiled step's graph for Graphviz, and a picture of its memory plan.
  std::string graph_dot{};
  std::string memory_svg{};
  /// Logs `Record::elapsed` at each validation, in MXNet's style.
  bool elapsed = false;
};

/// Says how to train. Designated initialisers must follow the order of the members.
struct FitOptions {
  /// Counts the passes over the training feed, including those from before a resume.
  std::int64_t epochs = 1;
  /// If this is not 0, the run ends after so many steps, and validates and saves there.
  std::int64_t max_steps = 0;
  /// Sets every optimiser's rate before each step. Without one, a callback may change the rates.
  optim::Schedule schedule{};
  /// Ends the run when its validation stops improving.
  EarlyStopping early_stopping{};
  /// Says where the run is saved, and where it starts.
  CheckpointOptions checkpoints{};
  /// Names an HTML page of the curves, the epochs and the memory plan, which is kept up to date. It has no
  /// script and needs no other file.
  std::string report{};
  /// Names a file that gets a line of JSON for each record, as it is made.
  std::string metrics_file{};
  /// Runs each operator as it is called. A loss or a step that reads values needs this.
  bool eager = false;
  /// float16 or bfloat16 turns on `MixedPrecision`.
  DType precision = DType::float32;
  /// Sets how the steps are compiled, such as their memory budget.
  CompileOptions compile{};
  /// Names this rank, inside `parallel::launch`. `fit` calls `parallel::distribute` for each optimiser,
  /// unless that has been done. Only rank 0 logs and writes files.
  parallel::Communicator world{};
  /// Sets the epochs between validations. The last epoch always has one.
  int validate_every = 1;
  /// Also logs a validation of the model as it comes, before a run's first step.
  bool validate_first = false;
  /// Selects what the log looks like. A terminal also gets a progress bar.
  LogStyle log = LogStyle::plain;
  /// Sets the batches that a record covers within an epoch. Making one waits for the device.
  int log_every = 50;
  /// Asks for a summary, a profile and other views.
  InspectOptions inspect{};
  /// Describes the program and its settings.
  RunInfo info{};
};

/// Trains the task's model, leaves it in evaluation mode, and returns what was measured. Every rank calls it.
/// A run that is resumed ends with the weights of an unbroken one, bit for bit under
/// `Numerics::deterministic`.
///
/// Throws before the first step if an option is out of range, if a file cannot be written, or if the run
/// would replace another's checkpoints. Throws later if the loss is not finite or if every step is skipped.
History fit(const Task& task, const FitOptions& options = {}, Where where = Where::current());

/// Returns the task's loss and metrics on `data`, such as a test set, for the weights that the model has. It
/// does not call `Task::measure`, leaves the model's modes as they were, and uses only the options from
/// `eager` to `world`.
Record evaluate(const Task& task, const Feed& data, const FitOptions& options = {},
                Where where = Where::current());

/// Throws if an option is out of range or two of them conflict. `fit` calls it, and a program may call it
/// sooner, to fail before it loads its data.
void check_options(const FitOptions& options);

/// Returns the checkpoint that a run with these options would go on from, or an empty string if it would
/// start afresh. Throws if `load_epoch` names none.
std::string checkpoint_to_resume(const CheckpointOptions& options);

/// Returns the paths of Sluice's checkpoints and of the ONNX file under a prefix, if there are any.
std::vector<std::string> files_of_run(const std::string& prefix);

}  // namespace sluice::training
