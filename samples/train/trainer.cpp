#include "train/trainer.h"

#include <sluice/sluice.h>

#include <functional>

#include "train/optimizers.h"

namespace sluice::training {

Trainer::Trainer(const Task& task, const Options& options, const parallel::Communicator& world)
    : task_(task),
      optimizers_(task.step ? task.optimizers : std::vector{start_optimizer(task.model, options, world)}),
      eager_(options.eager),
      precision_(precision_of(options)),
      compiled_training_(std::bind_front(&Trainer::training_step, this), compile_options(options)),
      compiled_evaluation_(std::bind_front(&Trainer::evaluation_step, this), compile_options(options)),
      compiled_monitoring_(std::bind_front(&Trainer::monitored_step, this), compile_options(options)) {}

Array Trainer::training_step(const Array& inputs, const Array& targets) {
  std::optional<MixedPrecision> mixed(std::in_place, precision_);
  if (task_.step) return detach(task_.step({.inputs = inputs, .targets = targets}));
  const Array loss = task_.loss({.inputs = inputs, .targets = targets});
  mixed.reset();
  optimizers_.front().minimize(loss);
  return detach(loss);
}

std::vector<Array> Trainer::monitored_step(const Array& inputs, const Array& targets) {
  const nn::Probe probe(task_.model);
  std::vector<Array> results{training_step(inputs, targets)};
  const NoGrad no_grad;
  monitored_names_.clear();
  const auto measure = [&](const std::string& name, const Array& value) {
    monitored_names_.push_back(name);
    results.push_back(sqrt(mean(square(astype(value, DType::float32)))));
  };
  for (const std::string& name : probe.names()) measure(name + ".output", probe.at(name));
  for (const nn::Parameter& parameter : task_.model.parameters()) measure(parameter.name, parameter.value);
  return results;
}

Array Trainer::evaluation_step(const Array& inputs, const Array& targets) {
  const NoGrad no_grad;
  const MixedPrecision mixed(precision_);
  return task_.loss({.inputs = inputs, .targets = targets});
}

void Trainer::prepare(double learning_rate) {
  if (!task_.model.training()) task_.model.train();
  for (optim::Optimizer& optimizer : optimizers_) {
    if (learning_rate != optimizer.learning_rate()) optimizer.set_learning_rate(learning_rate);
  }
}

Array Trainer::train(const Batch& batch, double learning_rate, std::vector<Reading>& sizes) {
  prepare(learning_rate);
  monitored_last_ = true;
  const std::vector<Array> results = eager_ ? monitored_step(batch.inputs, batch.targets)
                                            : compiled_monitoring_(batch.inputs, batch.targets);
  for (std::size_t i = 0; i < monitored_names_.size(); ++i) {
    sizes.push_back({.name = monitored_names_[i], .value = results.at(i + 1).item<float>()});
  }
  return results.front();
}

Array Trainer::train(const Batch& batch, double learning_rate) {
  prepare(learning_rate);
  monitored_last_ = false;
  return eager_ ? training_step(batch.inputs, batch.targets)
                : compiled_training_(batch.inputs, batch.targets);
}

Array Trainer::evaluate(const Batch& batch) {
  if (task_.model.training()) task_.model.eval();
  return eager_ ? evaluation_step(batch.inputs, batch.targets)
                : compiled_evaluation_(batch.inputs, batch.targets);
}

std::string Trainer::summary(const Batch& batch) const {
  if (task_.loss) return nn::summary(task_.model, [&] { task_.loss(batch); });
  if (task_.call_model) return nn::summary(task_.model, task_.call_model);
  throw Error("--summary: this task has no function that only calls its model");
}

std::optional<MemoryPlan> Trainer::memory_plan() const {
  if (eager_) return std::nullopt;
  return monitored_last_ ? compiled_monitoring_.memory_plan() : compiled_training_.memory_plan();
}

std::string Trainer::dump(DumpFormat format) const {
  return monitored_last_ ? compiled_monitoring_.dump(format) : compiled_training_.dump(format);
}

}  // namespace sluice::training
