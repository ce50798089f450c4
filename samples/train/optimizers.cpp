#include "train/optimizers.h"

#include <sluice/nn/init.h>

#include <algorithm>
#include <map>

namespace sluice::training {
namespace {

/// Returns the chosen initialiser, using MXNet's names and settings.
nn::Initializer initializer_of(const Options& options) {
  namespace init = nn::init;
  const std::map<std::string, nn::Initializer> all = {
      {"xavier", init::xavier()}, {"msra", init::msra()},       {"orthogonal", init::orthogonal(1.414)},
      {"normal", init::normal()}, {"uniform", init::uniform()}, {"one", init::constant(1)},
      {"zero", init::constant(0)}};
  return all.at(options.initializer);
}

/// Muon suits neither vectors nor the last layer.
optim::Optimizer muon_of(const std::vector<nn::Parameter>& parameters, const Options& options,
                         const optim::StepOptions& step) {
  const auto is_matrix = [](const nn::Parameter& each) { return each.value.rank() >= 2; };
  std::int64_t matrices_left = std::ranges::count_if(parameters, is_matrix);
  optim::Group hidden{.parameters = {}, .rate_factor = options.muon_lr_factor};
  optim::Group others;
  for (const nn::Parameter& each : parameters)
    (is_matrix(each) && --matrices_left > 0 ? hidden : others).parameters.push_back(each);
  if (options.muon_normalize) hidden.weight_decay = 0;
  return optim::Muon(hidden, others,
                     {.learning_rate = options.lr,
                      .momentum = options.muon_mom,
                      .weight_decay = options.wd,
                      .iterations = options.muon_iterations,
                      .normalize = options.muon_normalize,
                      .sgd_momentum = options.mom},
                     step);
}

optim::Optimizer optimizer_of(const std::vector<nn::Parameter>& parameters, const Options& options) {
  const optim::StepOptions step{.micro_batches = options.micro_batches, .clip_norm = options.clip_norm};
  const double rate = options.lr;
  if (options.optimizer == "muon") return muon_of(parameters, options, step);
  if (options.optimizer == "adam") {
    return optim::Adam(parameters, {.learning_rate = rate, .beta1 = options.mom, .weight_decay = options.wd},
                       step);
  }
  if (options.optimizer == "adamw") {
    return optim::AdamW(parameters, {.learning_rate = rate, .beta1 = options.mom, .weight_decay = options.wd},
                        step);
  }
  if (options.optimizer == "rmsprop") {
    return optim::RmsProp(parameters, {.learning_rate = rate, .weight_decay = options.wd}, step);
  }
  return optim::Sgd(parameters,
                    {.learning_rate = rate,
                     .momentum = options.mom,
                     .weight_decay = options.wd,
                     .nesterov = options.optimizer == "nag"},
                    step);
}

}  // namespace

optim::Optimizer start_optimizer(const nn::Module& module, const Options& options,
                                 const parallel::Communicator& world) {
  if (options.initializer != "default") nn::initialize(module, initializer_of(options));
  optim::Optimizer optimizer = optimizer_of(module.parameters(), options);
  parallel::distribute(module, optimizer, world, distribute_options(options));
  return optimizer;
}

optim::Schedule make_schedule(const Options& options, std::int64_t steps_per_epoch, std::int64_t steps) {
  const std::int64_t warm = options.warmup_steps;
  const std::int64_t rest = std::max<std::int64_t>(steps - warm, 1);
  optim::Schedule schedule;
  if (options.lr_schedule == "cosine") {
    schedule = optim::cosine_decay(options.lr, rest);
  } else if (options.lr_schedule == "one-cycle") {
    schedule = optim::one_cycle(options.lr, rest, {.rise = 0.25, .linear = true});
  } else if (options.lr_schedule == "linear") {
    schedule = [rate = options.lr, rest](std::int64_t step) {
      return rate * static_cast<double>(std::max<std::int64_t>(rest - step, 0)) / static_cast<double>(rest);
    };
  } else {
    std::vector<std::int64_t> drops;
    for (const int epoch : options.lr_step_epochs)
      drops.push_back(std::max<std::int64_t>((epoch * steps_per_epoch) - warm, 0));
    schedule = optim::step_decay(options.lr, drops, std::min(options.lr_factor, 1.0));
  }
  return warm == 0 ? schedule : optim::warm_up(warm, schedule);
}

}  // namespace sluice::training
