#pragma once

#include <sluice/io/loader.h>
#include <sluice/sluice.h>

#include <cstdint>
#include <optional>

#include "training/accuracy.h"
#include "training/options.h"

namespace sluice::training {

/// A classifier's training and evaluation steps: each is one compiled function, unless
/// `Options::eager` is set. Only `take_score` waits.
class Trainer {
 public:
  /// `model` must outlive it. Every rank of `world` makes one.
  Trainer(nn::Module& model, const Options& options, const parallel::Communicator& world = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// Scores a batch and updates the model. Returns the loss before the update.
  Array train(const io::Batch& batch, double learning_rate);
  /// Only scores a batch, with the model in evaluation mode.
  void evaluate(const io::Batch& batch);
  /// This rank's score of all batches since the last call.
  Score take_score();

  /// That of the training step, once it has been called. An eager one has none.
  [[nodiscard]] std::optional<MemoryPlan> memory_plan() const;
  /// The same step, which must be compiled.
  [[nodiscard]] std::string dump(DumpFormat format) const { return compiled_training_.dump(format); }

 private:
  Array scores_of(const Array& images);
  Array training_step(const Array& images, const Array& labels);
  void evaluation_step(const Array& images, const Array& labels);

  nn::Module& model_;
  optim::Sgd sgd_;
  HitCounter hits_;
  std::int64_t samples_ = 0;
  bool eager_;
  DType precision_;
  Compiled<Array(const Array&, const Array&)> compiled_training_;
  Compiled<void(const Array&, const Array&)> compiled_evaluation_;
};

}  // namespace sluice::training
