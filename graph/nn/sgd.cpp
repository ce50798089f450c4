#include "ops/update/sgd.h"

#include <sluice/autograd.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>
#include <sluice/optim.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::optim {
namespace {

using detail::require;

void check_setting(const char* name, double value) {
  require(std::isfinite(value) && value >= 0, "the {} must be finite and not negative, but is {}", name,
          value);
}

/// The array of `arrays` that is on `device`, which `make` adds if there is none.
template <typename Make>
Array on_device(std::vector<Array>& arrays, Device device, Make make) {
  const auto found = std::ranges::find(arrays, device, &Array::device);
  return found != arrays.end() ? *found : arrays.emplace_back(make());
}

}  // namespace

Sgd::Sgd(const std::vector<nn::Parameter>& parameters, const SgdOptions& options, Where where)
    : options_(options) {
  const detail::Attribution attribution(where);
  detail::checked_call("Sgd", where, [&] {
    require(detail::active_recorder() == nullptr,
            "its state would start afresh at every call; make it outside the compiled function");
    check_setting("learning rate", options.learning_rate);
    check_setting("momentum", options.momentum);
    check_setting("weight decay", options.weight_decay);
    std::unordered_set<const detail::Storage*> seen;
    for (const auto& [name, weight, settings] : parameters) {
      if (!settings.trainable) continue;
      require(weight.defined() && !weight.is_symbolic() && detail::data_of(weight).is_parameter,
              "{:?} was not made with parameter()", name);
      if (!seen.insert(detail::data_of(weight).storage.get()).second) continue;  // a shared weight moves once
      const Device device = weight.device();
      slots_.push_back(
          {.weight = weight,
           .velocity = zeros(weight.shape(), {.device = device}),
           .rate =
               on_device(rates_, device, [&] { return full({}, options.learning_rate, {.device = device}); }),
           .decay = settings.decay});
    }
    require(!slots_.empty(), "there is no trainable parameter");
  });
}

void Sgd::minimize(const Array& loss, Where where) {
  std::vector<Array> weights;
  weights.reserve(slots_.size());
  for (const Slot& slot : slots_) weights.push_back(slot.weight);
  const std::vector<Array> gradients = grad(loss, weights, {}, where);

  const NoGrad constant;
  const detail::Attribution attribution(where);
  std::vector<Array> gates;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const auto& [weight, velocity, rate, decay] = slots_[i];
    const Device device = weight.device();
    const detail::SgdUpdate update({.momentum = static_cast<float>(options_.momentum),
                                    .weight_decay = decay ? static_cast<float>(options_.weight_decay) : 0.0F,
                                    .nesterov = options_.nesterov});
    const Array gate = on_device(gates, device, [&] { return to_device(loss, device); });
    detail::apply_into(update, {weight, velocity, gradients[i], rate, gate}, {weight, velocity});
  }
}

void Sgd::set_learning_rate(double rate, Where where) {
  const detail::Attribution attribution(where);
  detail::checked_call("set_learning_rate", where, [&] {
    require(detail::active_recorder() == nullptr,
            "the rate would be the same at every call; set it outside the compiled function");
    check_setting("learning rate", rate);
  });
  options_.learning_rate = rate;
  for (Array& held : rates_) held.assign(full({}, rate, {.device = held.device()}));
}

}  // namespace sluice::optim
