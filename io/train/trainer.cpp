#include "io/train/trainer.h"

#include <sluice/autograd.h>
#include <sluice/nn/inspect.h>
#include <sluice/numerics.h>
#include <sluice/ops.h>

#include <algorithm>
#include <functional>
#include <string_view>

#include "graph/nn/module.h"
#include "graph/optim/optimizer.h"
#include "ops/core/checks.h"

namespace sluice::training::detail {
namespace {

Array checked_loss(Array loss, const char* function) {
  sluice::detail::require(loss.defined(), "fit: the task's {} returned an undefined array", function);
  sluice::detail::require(
      loss.size() == 1,
      "fit: the task's {} must return one number, such as a mean, but returned the shape {}", function,
      loss.shape());
  return loss;
}

}  // namespace

Modes::Modes(nn::Module& root) : modes_{{&root, root.training()}} {
  for (const auto& [name, module] : sluice::detail::ModuleAccess::descendants(root))
    modes_.emplace_back(module, module->training());
}

void Modes::restore() const {
  for (const auto& [module, trains] : modes_) {
    if (module->training() != trains) module->train(trains);
  }
}

bool runs_eagerly(const Task& task, const FitOptions& options) {
  return options.eager || std::ranges::any_of(task.optimizers, [](const optim::Optimizer& optimizer) {
           return sluice::detail::OptimizerAccess::state(optimizer).needs_closure();
         });
}

Trainer::Trainer(const Task& task, const FitOptions& options)
    : task_(task),
      options_(options),
      eager_(runs_eagerly(task, options)),
      training_(std::bind_front(&Trainer::step, this), options.compile),
      evaluation_(std::bind_front(&Trainer::step, this), options.compile) {}

Array Trainer::loss_of(const Batch& batch, Kind kind) const {
  const bool is_custom = task_.step && kind != Kind::evaluate;
  const auto forward = [&] {
    const MixedPrecision mixed(options_.precision);
    return is_custom ? checked_loss(task_.step(batch), "step") : checked_loss(task_.loss(batch), "loss");
  };
  if (kind == Kind::evaluate) {
    std::optional<NoGrad> no_grad;
    if (!task_.validates_with_gradients) no_grad.emplace();
    return forward();
  }
  if (kind == Kind::accumulate) {
    Array loss = forward();
    optim::Optimizer(task_.optimizers.front()).accumulate(loss);
    return loss;
  }
  Array loss = is_custom ? forward() : optim::Optimizer(task_.optimizers.front()).minimize(forward);
  if (task_.average.has_value()) optim::MovingAverage(*task_.average).update();
  return loss;
}

std::vector<Array> Trainer::step(const std::vector<Array>& arrays, Kind kind, bool monitors) {
  Batch batch = *batch_;
  batch.arrays = arrays;
  if (!monitors) return {detach(loss_of(batch, kind))};

  const nn::Probe probe(task_.model);
  std::vector<Array> results{detach(loss_of(batch, kind))};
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

std::vector<Array> Trainer::run(const Step& compiled, const Batch& batch, Kind kind, bool monitors) try {
  batch_ = &batch;
  return eager_ ? step(batch.arrays, kind, monitors) : compiled(batch.arrays, kind, monitors);
} catch (const Error& error) {
  // These errors come from settings that the loop chose, so they must name the way out.
  const std::string message = error.what();
  const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
  if (!eager_ && (says("being recorded") || says("compiled function")))
    throw Error(message + "; fit compiles each step unless FitOptions::eager is set");
  if (kind == Kind::evaluate && !task_.validates_with_gradients && says("NoGrad"))
    throw Error(message + "; validation records no gradients unless Task::validates_with_gradients is set");
  throw;
}

Array Trainer::train(const Batch& batch, bool accumulates, std::vector<Reading>* sizes) {
  const std::vector<Array> results =
      run(training_, batch, accumulates ? Kind::accumulate : Kind::update, sizes != nullptr);
  for (std::size_t i = 1; i < results.size(); ++i)
    sizes->push_back({.name = monitored_names_.at(i - 1), .value = results[i].item<float>()});
  return results.front();
}

Array Trainer::evaluate(const Batch& batch) { return run(evaluation_, batch, Kind::evaluate, false).front(); }

std::string Trainer::summary(const Batch& batch) const {
  return nn::summary(task_.model, [&] { task_.loss(batch); });
}

std::optional<MemoryPlan> Trainer::memory_plan() const {
  if (eager_) return std::nullopt;
  return training_.memory_plan();
}

}  // namespace sluice::training::detail
