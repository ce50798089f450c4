#include "graph/nn/optimizer.h"

#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice {
namespace detail {
namespace {

/// The array of `arrays` that is on `device`, which `make` adds if there is none.
template <typename Make>
Array on_device(std::vector<Array>& arrays, Device device, Make make) {
  const auto found = std::ranges::find(arrays, device, &Array::device);
  return found != arrays.end() ? *found : arrays.emplace_back(make());
}

Array zeros_like(const Array& x) { return zeros(x.shape(), {.device = x.device()}); }

/// Runs `work` as a part of the loss's graph, if it has one, with operators left where their operands are.
template <typename Work>
void with_loss(const char* name, const Array& loss, Where where, Work work) {
  checked_call(name, where, [&] {
    require(loss.size() == 1, "the loss must have one element, but is {}; take its sum or mean",
            loss.shape());
    const RecordingScope scope(recorder_for({&loss, 1}));
    const StayingPut placed;
    work();
  });
}

}  // namespace

void check_setting(const char* name, double value) {
  require(std::isfinite(value) && value >= 0, "the {} must be finite and not negative, but is {}", name,
          value);
}

Array PerDevice::on(Device device) {
  return on_device(copies_, device, [&] { return to_device(copies_.front(), device); });
}

OptimizerState::OptimizerState(const std::vector<nn::Parameter>& parameters, double rate,
                               const optim::StepOptions& step)
    : options_(step), rate_(rate) {
  require(active_recorder() == nullptr,
          "its state would start afresh at every call; make it outside the compiled function");
  check_setting("learning rate", rate);
  check_setting("norm to clip to", step.clip_norm);
  require(step.micro_batches >= 1, "a step needs at least 1 micro-batch, but got {}", step.micro_batches);
  require(std::isfinite(step.loss_scale) && step.loss_scale > 0,
          "the loss scale must be finite and above 0, but is {}", step.loss_scale);
  std::unordered_set<const Storage*> seen;
  for (const auto& [name, weight, settings] : parameters) {
    if (!settings.trainable) continue;
    require(weight.defined() && !weight.is_symbolic() && data_of(weight).is_parameter,
            "{:?} was not made with parameter()", name);
    if (!seen.insert(data_of(weight).storage.get()).second) continue;  // a shared weight moves once
    const Device device = weight.device();
    slots_.push_back({.name = name,
                      .weight = weight,
                      .decay = settings.decay,
                      .rate = on_device(rates_, device, [&] { return full({}, rate, {.device = device}); }),
                      .accumulated = step.micro_batches > 1 ? zeros_like(weight) : Array()});
  }
  require(!slots_.empty(), "there is no trainable parameter");
  if (step.micro_batches > 1) accumulated_loss_ = zeros_like(rates_[0]);
}

void OptimizerState::set_rate(double rate) {
  require(active_recorder() == nullptr,
          "the rate would be the same at every call; set it outside the compiled function");
  check_setting("learning rate", rate);
  rate_ = rate;
  for (Array& held : rates_) held.assign(full({}, rate, {.device = held.device()}));
}

void OptimizerState::stream(const Array& loss, const GradientSink& sink, Where where) {
  std::vector<Array> weights;
  for (const Slot& slot : slots_) weights.push_back(slot.weight);
  const auto attributed = [&](std::size_t index, Array gradient) {
    const Attribution attribution(where);
    sink(index, std::move(gradient));
  };
  stream_gradients(loss, weights, options_.loss_scale / ranks / options_.micro_batches, attributed, where);
  used = true;
}

void OptimizerState::accumulate(const Array& loss, Where where) {
  require(options_.micro_batches > 1,
          "the optimiser was made for one micro-batch; set StepOptions::micro_batches");
  stream(
      loss, [&](std::size_t index, const Array& gradient) { slots_[index].accumulated += gradient; }, where);
  const Attribution attribution(where);
  accumulated_loss_ += to_device(reshape(detach(loss), {}), accumulated_loss_.device());
}

Array OptimizerState::take_gate(const Array& loss) {
  Array gate = reshape(detach(loss), {});
  if (!accumulated_loss_.defined()) return gate;
  gate = gate + to_device(accumulated_loss_, gate.device());
  accumulated_loss_.assign(zeros_like(accumulated_loss_));
  return gate;
}

void OptimizerState::backward(const Array& loss, const GradientSink& sink, Where where) {
  const auto with_accumulated = [&](std::size_t index, Array gradient) {
    if (Array& accumulated = slots_[index].accumulated; accumulated.defined()) {
      gradient = gradient + accumulated;
      accumulated.assign(zeros_like(accumulated));
    }
    sink(index, std::move(gradient));
  };
  stream(loss, with_accumulated, where);
}

Updates::Updates(const OptimizerState& optimizer, const Array& gate) : optimizer_(optimizer), gate_(gate) {}

void Updates::add(std::size_t slot, const Array& gradient) {
  const optim::StepOptions& options = optimizer_.options();
  if (options.clip_norm == 0 && options.loss_scale == 1) {
    return optimizer_.update(optimizer_.slots()[slot], gradient, gate_.on(gradient.device()), false);
  }
  waiting_.emplace_back(slot, gradient);
  const Array squares =
      matmul(reshape(gradient, {1, gradient.size()}), reshape(gradient, {gradient.size(), 1}));
  squares_ = squares_.defined() ? squares_ + to_device(squares, squares_.device()) : squares;
}

Array Updates::factor() {
  if (waiting_.empty()) return {};
  const auto [micro_batches, clip, scale] = optimizer_.options();
  const Array norm = sqrt(reshape(squares_, {})) / scale;
  const Array zero_or_nan = 0 * (norm + gate_.on(norm.device()));
  return clip == 0 ? zero_or_nan + (1 / scale) : zero_or_nan + ((clip / scale) / (clip + relu(norm - clip)));
}

void Updates::finish(const Array& factor) {
  PerDevice factors(factor);
  for (const auto& [slot, gradient] : waiting_) {
    optimizer_.update(optimizer_.slots()[slot], gradient, factors.on(gradient.device()), true);
  }
}

}  // namespace detail

optim::Optimizer::Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}

void optim::Optimizer::minimize(const Array& loss, Where where) {
  detail::with_loss("minimize", loss, where, [&] {
    if (state_->shared != nullptr) return state_->shared->minimize(*state_, loss, where);
    detail::Updates updates(*state_, state_->take_gate(loss));
    state_->backward(
        loss, [&](std::size_t slot, const Array& gradient) { updates.add(slot, gradient); }, where);
    const NoGrad constant;
    const detail::Attribution attribution(where);
    updates.finish(updates.factor());
  });
}

void optim::Optimizer::accumulate(const Array& loss, Where where) {
  detail::with_loss("accumulate", loss, where, [&] { state_->accumulate(loss, where); });
}

double optim::Optimizer::learning_rate() const { return state_->rate(); }

void optim::Optimizer::set_learning_rate(double rate, Where where) {
  const detail::Attribution attribution(where);
  const detail::StayingPut placed;
  detail::checked_call("set_learning_rate", where, [&] { state_->set_rate(rate); });
}

}  // namespace sluice
