#pragma once

#include <sluice/compile.h>

#include <optional>
#include <vector>

#include "train/flags/options.h"
#include "train/report/history.h"
#include "train/task.h"

namespace sluice::training {

/// Runs a task's training and evaluation steps. Each step is one compiled function, unless `Options::eager`
/// is set. Steps are queued asynchronously, like operators.
class Trainer {
 public:
  /// `task` must outlive the trainer. Every rank of `world` constructs one.
  Trainer(const Task& task, const Options& options, const parallel::Communicator& world = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// Updates the model, and returns the loss from before the update.
  Array train(const Batch& batch, double learning_rate);
  /// Updates the model likewise, but waits for the step, and fills `sizes` with the root mean square of each
  /// layer's output and of each parameter.
  Array train(const Batch& batch, double learning_rate, std::vector<Reading>& sizes);
  /// Only returns the loss, with the model in evaluation mode.
  Array evaluate(const Batch& batch);

  [[nodiscard]] const std::vector<optim::Optimizer>& optimizers() const { return optimizers_; }
  /// Returns a table of the layers that a step on this batch calls. Nothing is computed.
  [[nodiscard]] std::string summary(const Batch& batch) const;
  /// Returns the memory plan of the latest training step. An eager step has none.
  [[nodiscard]] std::optional<MemoryPlan> memory_plan() const;
  /// Dumps the graph of the latest training step, which must be compiled.
  [[nodiscard]] std::string dump(DumpFormat format) const;

 private:
  void prepare(double learning_rate);
  Array training_step(const Array& inputs, const Array& targets);
  /// Returns the loss, followed by the root mean squares.
  std::vector<Array> monitored_step(const Array& inputs, const Array& targets);
  Array evaluation_step(const Array& inputs, const Array& targets);

  const Task& task_;
  std::vector<optim::Optimizer> optimizers_;
  bool eager_;
  DType precision_;
  Compiled<Array(const Array&, const Array&)> compiled_training_;
  Compiled<Array(const Array&, const Array&)> compiled_evaluation_;
  Compiled<std::vector<Array>(const Array&, const Array&)> compiled_monitoring_;
  std::vector<std::string> monitored_names_;
  bool monitored_last_ = false;
};

}  // namespace sluice::training
