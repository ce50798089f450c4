#pragma once

#include <sluice/compile.h>
#include <sluice/train.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sluice::training::detail {

/// Remembers the modes of a module and of all its submodules.
class Modes {
 public:
  explicit Modes(nn::Module& root);
  void restore() const;

 private:
  /// Each module comes before its children.
  std::vector<std::pair<nn::Module*, bool>> modes_;
};

/// Returns whether the steps run eagerly, as the options may ask and as L-BFGS needs.
bool runs_eagerly(const Task& task, const FitOptions& options);

/// Runs a task's training and evaluation steps. Each step is one compiled function, unless the run is
/// eager. Steps are queued asynchronously, like operators.
class Trainer {
 public:
  /// Both arguments must outlive the trainer.
  Trainer(const Task& task, const FitOptions& options);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// Updates the model, or with `accumulates` only adds up gradients, and returns the loss from before. If
  /// there are `sizes`, it waits, and fills them with the root mean square of each layer's output and of each
  /// parameter.
  Array train(const Batch& batch, bool accumulates, std::vector<Reading>* sizes);
  /// Only returns the loss.
  Array evaluate(const Batch& batch);

  /// Returns a table of the layers that a step on this batch calls. Nothing is computed.
  [[nodiscard]] std::string summary(const Batch& batch) const;
  /// Returns the memory plan of the latest training step. An eager step has none.
  [[nodiscard]] std::optional<MemoryPlan> memory_plan() const;
  /// Dumps the graph of the latest training step, which must be compiled.
  [[nodiscard]] std::string dump(DumpFormat format) const { return training_.dump(format); }

 private:
  enum class Kind : std::uint8_t { update, accumulate, evaluate };
  using Step = Compiled<std::vector<Array>(const std::vector<Array>&, Kind, bool)>;

  std::vector<Array> run(const Step& compiled, const Batch& batch, Kind kind, bool monitors);
  /// Returns the loss, followed with `monitors` by the root mean squares.
  std::vector<Array> step(const std::vector<Array>& arrays, Kind kind, bool monitors);
  Array loss_of(const Batch& batch, Kind kind) const;

  const Task& task_;
  const FitOptions& options_;
  bool eager_;
  Step training_;
  Step evaluation_;
  /// Points to the batch of the step that is being called.
  const Batch* batch_ = nullptr;
  std::vector<std::string> monitored_names_;
};

}  // namespace sluice::training::detail
