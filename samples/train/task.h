// Defines the task that a program passes to `fit`. Each rank has its own task.
#pragma once

#include <sluice/io/onnx.h>
#include <sluice/metrics.h>
#include <sluice/nn/module.h>
#include <sluice/optim.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice::training {

/// The first axis is the batch axis. An epoch's means weight each batch by its number of targets.
struct Batch {
  struct Counts {
    std::int64_t samples;
    std::int64_t targets;
  };

  Array inputs{};
  Array targets{};
  /// A batch with padding says how much of it is real.
  std::optional<Counts> counts{};
};

/// Supplies batches, and has none by default. All ranks must have the same number of training batches.
struct Feed {
  std::int64_t batches_per_epoch = 0;
  std::function<Batch(std::int64_t epoch, std::int64_t index)> batch{};
};

/// Names a mean that the steps accumulate on their device, and that is logged.
struct Metric {
  std::string name;
  metrics::Metric figure;
};

struct Task {
  std::string name;
  nn::Module& model;
  Feed training{};
  std::optional<Feed> validation{};
  /// Sets how many batches count as an epoch in `--lr-step-epochs`. 0 means the actual number.
  std::int64_t scheduled_batches = 0;

  /// Returns a batch's mean loss, and updates the metrics. It is compiled, unless `--eager` is given. It is
  /// used for validation, and for training with the optimiser that the flags choose.
  std::function<Array(const Batch&)> loss{};
  /// If this is set, training calls it instead of `loss`. It makes its own updates and returns a loss. The
  /// `optimizers` that it uses follow the learning-rate schedule.
  std::function<Array(const Batch&)> step{};
  std::vector<optim::Optimizer> optimizers{};
  /// Calls the model, for `--summary`, in a task that has no `loss`.
  std::function<void()> call_model{};

  std::vector<Metric> metrics{};
  /// Adds the metric "perplexity": e to the power of the mean loss.
  bool perplexity = false;
  /// Logs the validation figures of the model as it comes, before a run's first step.
  bool validates_first = false;

  /// These are called before each pass over a feed, and after each epoch with the model in evaluation mode.
  std::function<void()> before_pass{};
  std::function<void(std::int64_t epoch)> after_epoch{};

  /// Lists the arrays outside the model that carry state from step to step. Checkpoints include them.
  std::vector<nn::Buffer> carried{};
  /// Holds what a user of the trained model needs to know. It goes into the checkpoints and the ONNX file.
  std::map<std::string, std::string> metadata{};
  /// Calls `io::save_onnx` for the trained model. `options` already contains the metadata.
  std::function<void(const std::string& path, io::SaveOnnxOptions options)> save_onnx{};
};

}  // namespace sluice::training
