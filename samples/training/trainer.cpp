#include "training/trainer.h"

#include <functional>
#include <utility>

namespace sluice::training {

Trainer::Trainer(nn::Module& model, const Options& options, const parallel::Communicator& world)
    : model_(model),
      sgd_(model.parameters(), {.learning_rate = options.lr,
                                .momentum = options.mom,
                                .weight_decay = options.wd,
                                .nesterov = options.optimizer == "nag"}),
      hits_(options.top_k),
      eager_(options.eager),
      precision_(precision_of(options)),
      compiled_training_(std::bind_front(&Trainer::training_step, this), compile_options(options)),
      compiled_evaluation_(std::bind_front(&Trainer::evaluation_step, this), compile_options(options)) {
  parallel::distribute(model, sgd_, world, distribute_options(options, world));
}

Array Trainer::scores_of(const Array& images) {
  const MixedPrecision mixed(precision_);
  return astype(model_(images), DType::float32);
}

Array Trainer::training_step(const Array& images, const Array& labels) {
  const Array scores = scores_of(images);
  const Array loss = cross_entropy(scores, labels);
  hits_.add(scores, labels);
  sgd_.minimize(loss);
  return detach(loss);
}

void Trainer::evaluation_step(const Array& images, const Array& labels) {
  const NoGrad no_grad;
  hits_.add(scores_of(images), labels);
}

Array Trainer::train(const io::Batch& batch, double learning_rate) {
  if (!model_.training()) model_.train();
  if (learning_rate != sgd_.learning_rate()) sgd_.set_learning_rate(learning_rate);
  samples_ += batch.labels.size();
  return eager_ ? training_step(batch.images, batch.labels) : compiled_training_(batch.images, batch.labels);
}

void Trainer::evaluate(const io::Batch& batch) {
  if (model_.training()) model_.eval();
  samples_ += batch.labels.size();
  eager_ ? evaluation_step(batch.images, batch.labels) : compiled_evaluation_(batch.images, batch.labels);
}

Score Trainer::take_score() { return {.samples = std::exchange(samples_, 0), .metrics = hits_.take()}; }

std::optional<MemoryPlan> Trainer::memory_plan() const {
  return eager_ ? std::nullopt : std::optional(compiled_training_.memory_plan());
}

}  // namespace sluice::training
