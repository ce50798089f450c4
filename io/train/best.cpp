#include "io/train/best.h"

#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/ops/creation.h>

#include <cmath>
#include <vector>

#include "graph/nn/module.h"
#include "io/train/tally.h"

namespace sluice::training::detail {
namespace {

std::vector<nn::Buffer> weights_and_buffers(const nn::Module& model) {
  std::vector<nn::Buffer> all = model.buffers();
  for (const nn::Parameter& each : model.parameters())
    all.push_back({.name = each.name, .value = each.value});
  return all;
}

}  // namespace

BestValidation::BestValidation(const Run& run)
    : run_(run),
      options_(run.options.early_stopping),
      wanted_(is_wanted(options_)),
      name_(options_.minimize + options_.maximize) {
  if (name_.empty()) name_ = "loss";
  if (!wanted_ || !options_.restore_best) return;
  for (const auto& [name, value] : weights_and_buffers(run.task.model)) {
    sluice::detail::ModuleAccess::share(
        copies_, nn::Parameter{.name = name,
                               .value = zeros(value.shape(), {.dtype = value.dtype(), .device = cpu()})});
  }
}

void BestValidation::track(io::Checkpointer& state) {
  if (!wanted_) return;
  // The names say what is watched and kept, so that a run that changes that starts its search afresh.
  const std::string name = fmt::format("best_{}_{}{}", options_.maximize.empty() ? "min" : "max",
                                       name_in_checkpoint(name_), options_.restore_best ? "" : "_unkept");
  state.track(name, value_);
  state.track(name + "_epoch", epoch_);
  state.track(name + "_since", validations_since_);
  state.track(name + "_weights", copies_);
}

void BestValidation::add(const Record& validation) {
  if (!wanted_) return;
  const double value = validation.at(name_);
  const double gain = options_.maximize.empty() ? value_ - value : value - value_;
  const bool is_better = epoch_ < 0 ? !std::isnan(value) : gain > options_.min_delta;
  if (broadcast(full({}, is_better ? 1 : 0, {.device = cpu()}), run_.world).item<int>() == 0) {
    ++validations_since_;
    return;
  }
  value_ = value;
  epoch_ = validation.epoch;
  validations_since_ = 0;
  const NoGrad constant;
  const std::vector<nn::Buffer> now = weights_and_buffers(run_.task.model);
  std::size_t at = 0;
  for (nn::Parameter& copy : copies_.parameters()) copy.value.assign(now.at(at++).value);
}

std::optional<std::int64_t> BestValidation::finish() {
  if (epoch_ < 0) return std::nullopt;
  const NoGrad constant;
  std::vector<nn::Buffer> now = weights_and_buffers(run_.task.model);
  std::size_t at = 0;
  for (const nn::Parameter& copy : copies_.parameters()) now.at(at++).value.assign(copy.value);
  run_.console.log(fmt::format("The best validation {} was {:.4g}, in epoch {}{}", name_, value_,
                               run_.shown_epoch(epoch_),
                               options_.restore_best ? ", whose weights the model now has" : ""));
  return epoch_;
}

}  // namespace sluice::training::detail
