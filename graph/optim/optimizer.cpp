#include "graph/optim/optimizer.h"

#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "graph/ir/prefetch.h"
#include "graph/nn/dependence.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"
#include "ops/movement/regions.h"
#include "ops/optimizer/gate.h"
#include "ops/reduction/reduction.h"

namespace sluice {
namespace detail {
namespace {

Array float_zeros_for(const Array& x) { return zeros(x.shape(), {.device = x.device()}); }

Device device_of_first(const std::vector<optim::Group>& groups) {
  for (const optim::Group& group : groups) {
    if (!group.parameters.empty() && group.parameters[0].value.defined())
      return group.parameters[0].value.device();
  }
  return cpu();
}

/// Runs `work` as a part of the loss's graph, if it has one. Operators run on their operands' devices.
template <typename Work>
void with_loss(const char* name, const Array& loss, Where where, Work work) {
  checked_call(name, where, [&] {
    require(loss.size() == 1, "the loss must have one element, but is {}; take its sum or mean",
            loss.shape());
    const RecordingScope scope(recorder_for({&loss, 1}));
    const NoImplicitConversions placed;
    work();
  });
}

}  // namespace

void check_setting(const char* name, double value) {
  require(std::isfinite(value) && value >= 0, "the {} must be finite and not negative, but is {}", name,
          value);
}

Array PerDevice::on(Device device) {
  const auto found = std::ranges::find(copies_, device, &Array::device);
  return found != copies_.end() ? *found : copies_.emplace_back(to_device(copies_.front(), device));
}

OptimizerState::OptimizerState(const std::vector<optim::Group>& groups, double rate, double weight_decay,
                               const optim::StepOptions& step)
    : dynamic_scale(device_of_first(groups)),
      skipped(std::make_shared<SkippedSteps>(device_of_first(groups), step.max_skipped_steps)),
      options_(step),
      rate_(rate) {
  require(active_recorder() == nullptr,
          "its state would start afresh at every call; make it outside the compiled function");
  check_setting("learning rate", rate);
  check_setting("norm to clip to", step.clip_norm);
  require(step.micro_batches >= 1, "a step needs at least 1 micro-batch, but got {}", step.micro_batches);
  require(step.max_skipped_steps >= 0, "max_skipped_steps must not be negative, but is {}",
          step.max_skipped_steps);
  const double scale = step.loss_scale.value_or(1);
  require(std::isfinite(scale) && scale > 0, "the loss scale must be finite and above 0, but is {}", scale);
  std::unordered_map<const Storage*, const optim::Group*> seen;
  for (const optim::Group& group : groups) {
    check_setting("rate factor", group.rate_factor);
    check_setting("weight decay", group.weight_decay.value_or(weight_decay));
    for (const nn::Parameter& parameter : group.parameters) {
      const auto& [name, weight, settings] = parameter;
      if (!settings.trainable) continue;
      require(weight.defined() && !weight.is_symbolic() && data_of(weight).is_parameter,
              "{:?} was not made with parameter()", name);
      const auto [first, is_new] = seen.try_emplace(data_of(weight).storage.get(), &group);
      require(first->second == &group, "{:?} is in two groups", name);
      if (is_new) add_slot(parameter, group, weight_decay);  // a tied weight is updated once
    }
  }
  require(!slots_.empty(), "there is no trainable parameter");
  if (step.micro_batches == 1) return;
  accumulated_loss_ = float_zeros_for(slots_[0].rate);
  accumulated_count_ = float_zeros_for(slots_[0].rate);
}

void OptimizerState::add_slot(const nn::Parameter& parameter, const optim::Group& group,
                              double weight_decay) {
  const auto& [name, weight, settings] = parameter;
  require(weight.dtype() == DType::float32, "{:?} is {}, but optimisers take float32", name,
          to_string(weight.dtype()));
  const Device device = weight.device();
  auto rate = std::ranges::find_if(rates_, [&](const auto& held) {
    return held.first.device() == device && held.second == group.rate_factor;
  });
  if (rate == rates_.end()) {
    rate = rates_.emplace(rate, full({}, rate_ * group.rate_factor, {.device = device}), group.rate_factor);
  }
  slots_.push_back(
      {.name = name,
       .weight = weight,
       .weight_decay = settings.decay ? static_cast<float>(group.weight_decay.value_or(weight_decay)) : 0,
       .rate_factor = group.rate_factor,
       .rate = rate->first,
       .accumulated = options_.micro_batches > 1 ? float_zeros_for(weight) : Array()});
}

void OptimizerState::update(const Slot& slot, const Array& gradient, const Array& gate, bool scales) const {
  if (slot.weight.size() == 0) return;
  std::vector<Array> operands;
  operands.reserve(slot.state.size() + 4);
  operands.push_back(slot.weight);
  operands.insert(operands.end(), slot.state.begin(), slot.state.end());
  operands.insert(operands.end(), {gradient, slot.rate, gate});
  apply_into(formula(slot.weight_decay, scales), operands, std::span(operands).first(slot.state.size() + 1),
             Where::current());
}

void OptimizerState::set_rate(double rate) {
  require(active_recorder() == nullptr || active_recorder()->executes_immediately,
          "the rate would be the same at every run of a graph that is traced once; set it outside");
  check_setting("learning rate", rate);
  rate_ = rate;
  for (auto& [held, factor] : rates_) held.assign(full({}, rate * factor, {.device = held.device()}));
}

Array OptimizerState::Slot::piece_of(const Array& whole) const {
  return piece ? extract("slice", whole, {*piece})[0] : copy(whole);
}

void OptimizerState::keep_piece(std::size_t slot, std::int64_t first, std::int64_t count) {
  Slot& cut = slots_[slot];
  cut.piece = Region(Shape{cut.weight.size()}).cut(0, first, count);
  for (std::size_t part = 0; part < cut.state.size(); ++part) {
    if (!is_per_element(part)) continue;
    // A lazy copy would keep the whole array alive.
    cut.state[part] = cut.piece_of(cut.state[part]) * 1;
  }
}

std::vector<OptimizerState::NamedState> OptimizerState::common_state() const {
  std::vector<NamedState> all{{.name = "loss_scale", .value = dynamic_scale.value()},
                              {.name = "good_steps", .value = dynamic_scale.good_steps()}};
  const std::vector<std::string> names = state_names();
  const auto whole = shared != nullptr ? shared->whole_state(*this) : std::vector<std::vector<Array>>();
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    for (std::size_t i = 0; i < names.size(); ++i) {
      all.push_back(
          {.name = names[i] + "/" + slot.name, .value = (whole.empty() ? slot.state : whole[index])[i]});
      if (whole.empty()) continue;
      all.back().put = [&slot, held = slot.state[i], is_cut = is_per_element(i)](const Array& saved) mutable {
        held.assign(is_cut ? slot.piece_of(saved) * 1 : saved);
      };
    }
  }
  return all;
}

std::vector<nn::Buffer> OptimizerState::own_state() const {
  std::vector<nn::Buffer> all;
  if (shared != nullptr) all = shared->residuals(*this);
  if (options_.micro_batches == 1) return all;
  all.push_back({.name = "accumulated_loss", .value = accumulated_loss_});
  all.push_back({.name = "accumulated_count", .value = accumulated_count_});
  for (const Slot& slot : slots_)
    all.push_back({.name = "accumulated/" + slot.name, .value = slot.accumulated});
  return all;
}

bool OptimizerState::scales_dynamically(const Array& loss) const {
  return !options_.loss_scale.has_value() && came_through_float16(loss);
}

void OptimizerState::stream(const Array& loss,
                            const std::function<void(std::size_t, Array, PerDevice*)>& sink, Where where) {
  std::vector<Array> weights;
  std::vector<std::size_t> slot_of;
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].is_frozen()) continue;
    weights.push_back(slots_[slot].weight);
    slot_of.push_back(slot);
  }
  require(!weights.empty(), "all {} of the optimiser's parameters are frozen", slots_.size());
  const bool is_dynamic = scales_dynamically(loss);
  PerDevice scale(dynamic_scale.value());
  const auto attributed = [&](std::size_t index, Array gradient) {
    const Attribution attribution(where);
    sink(slot_of[index], std::move(gradient), is_dynamic ? &scale : nullptr);
  };
  const double share = options_.loss_scale.value_or(1) / ranks / options_.micro_batches;
  const Array seed = is_dynamic ? to_device(dynamic_scale.value() * share, loss.device(), where)
                                : full({}, share, {.device = loss.device()}, where);
  Array active = is_dynamic ? dynamic_scale.value() : Array();
  if (!is_dynamic && scales(loss))
    active = full({}, options_.loss_scale.value_or(1), {.device = loss.device()}, where);
  const ActiveLossScale announced(active);
  stream_gradients(loss, weights, seed, attributed, where);
  used = true;
}

void OptimizerState::accumulate(const Array& loss, Where where) {
  require(options_.micro_batches > 1,
          "the optimiser was made for one micro-batch; set StepOptions::micro_batches");
  const auto keep = [&](std::size_t index, const Array& gradient, PerDevice* scale) {
    if (!gradient.defined()) return;
    slots_[index].accumulated += scale != nullptr ? gradient / scale->on(gradient.device()) : gradient;
  };
  stream(loss, keep, where);
  const Attribution attribution(where);
  const Array near = to_device(reshape(detach(loss), {}), accumulated_loss_.device());
  accumulated_loss_ += near;
  accumulated_count_ += one_depending_on(near);  // a micro-batch that fails is not counted
}

Array OptimizerState::take_gate(const Array& loss) {
  Array gate = astype(reshape(detach(loss), {}), DType::float32);
  if (!accumulated_loss_.defined()) return gate;
  gate = gate + to_device(accumulated_loss_, gate.device());
  accumulated_loss_.assign(float_zeros_for(accumulated_loss_));
  return gate;
}

void OptimizerState::backward(const Array& loss, const std::function<void(std::size_t, SlotGradient)>& sink,
                              Where where) {
  if (options_.micro_batches == 1) {
    stream(
        loss,
        [&](std::size_t index, Array gradient, PerDevice*) { sink(index, {.value = std::move(gradient)}); },
        where);
    return;
  }
  // Each gradient was divided by the configured number of micro-batches, so correct for the actual count.
  // That count is on the device, where compiled steps update it.
  PerDevice correction(options_.micro_batches / (accumulated_count_ + 1));
  accumulated_count_.assign(float_zeros_for(accumulated_count_));
  const auto with_accumulated = [&](std::size_t index, const Array& gradient, PerDevice* scale) {
    Array& accumulated = slots_[index].accumulated;
    const Device device = accumulated.device();
    const Array earlier = scale != nullptr ? accumulated * scale->on(device) : accumulated;
    SlotGradient mean{.value = (gradient.defined() ? gradient + earlier : earlier) * correction.on(device)};
    if (!gradient.defined()) mean.is_used = any(accumulated != 0);
    accumulated.assign(float_zeros_for(accumulated));
    sink(index, std::move(mean));
  };
  stream(loss, with_accumulated, where);
}

Array squared_norms(std::span<const Array> arrays, Device device) {
  std::vector<Array> parts;
  while (!arrays.empty()) {
    std::size_t count = 1;
    while (count < std::min(arrays.size(), SumsOfSquares::kMostOperands) &&
           arrays[count].device() == arrays[0].device())
      ++count;
    parts.push_back(to_device(
        apply_into(std::make_shared<const SumsOfSquares>(), arrays.first(count), {}, Where::current())[0],
        device));
    arrays = arrays.subspan(count);
  }
  if (parts.empty()) return zeros({1}, {.device = device});
  return parts.size() == 1 ? parts[0] : concatenate(parts);
}

Updates::Updates(OptimizerState& optimizer, const Array& loss)
    : optimizer_(optimizer),
      is_dynamic_(optimizer.scales_dynamically(loss)),
      scales_(optimizer.options().clip_norm != 0 || optimizer.scales(loss)) {
  waiting_.reserve(optimizer.slots().size());
}

void Updates::add(std::size_t slot, SlotGradient gradient) {
  if (!gradient.value.defined()) return;
  if (factor_.has_value()) return apply(slot, gradient);
  waiting_.emplace_back(slot, std::move(gradient));
}

Array Updates::squares() const {
  std::vector<Array> gradients;
  gradients.reserve(waiting_.size());
  for (const auto& [slot, gradient] : waiting_) gradients.push_back(gradient.value);
  return squared_norms(gradients, optimizer_.skipped->counts().device());
}

void Updates::decide(const Array& losses, const Array& squares) {
  const Array& skips = optimizer_.skipped->counts();
  std::vector operands{to_device(losses, skips.device()), to_device(squares, skips.device()), skips};
  if (is_dynamic_) operands.push_back(optimizer_.dynamic_scale.value());
  const optim::StepOptions& options = optimizer_.options();
  const auto gate = std::make_shared<const StepGate>(options.clip_norm, options.loss_scale.value_or(1));
  const Array factor = apply_into(gate, operands, std::array{Array(), skips}, Where::current())[0];
  factor_.emplace(factor);
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    prefetch_after(i);
    apply(waiting_[i].first, std::exchange(waiting_[i].second, {}));
  }
  waiting_.clear();
  if (is_dynamic_) optimizer_.dynamic_scale.adapt(factor);
}

Array Updates::factor() {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the step has been decided
  return factor_->on(optimizer_.skipped->counts().device());
}

void Updates::prefetch_after(std::size_t index) const {
  if (index + 3 >= waiting_.size()) return;
  const auto slot = [&](std::size_t ahead) -> const auto& {
    return optimizer_.slots()[waiting_[index + ahead].first];
  };
  prefetch_bytes(slot(3).state.data());
  prefetch_array(slot(2).weight);
  for (const Array& array : slot(2).state) prefetch_array(array);
  prefetch_storage(slot(1).weight);
  for (const Array& array : slot(1).state) prefetch_storage(array);
}

void Updates::apply(std::size_t slot, const SlotGradient& gradient) {
  const Device device = gradient.value.device();
  Array gate = factor_->on(device);
  if (gradient.is_used.defined()) gate = where(to_device(gradient.is_used, device), gate, NAN);
  if (!gradient.weights.defined())
    return optimizer_.update(optimizer_.slots()[slot], gradient.value, gate, scales_);
  OptimizerState::Slot piece = optimizer_.slots()[slot];
  piece.weight = gradient.weights;
  optimizer_.update(piece, gradient.value, gate, scales_);
}

}  // namespace detail

optim::Optimizer::Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}

void optim::Optimizer::minimize(const Array& loss, Where where) {
  detail::with_loss("minimize", loss, where, [&] {
    if (detail::Recorder* recorder = detail::active_recorder()) {
      recorder->before_each_run([skipped = state_->skipped](Where at) { skipped->check(at); }, where);
    } else {
      state_->skipped->check(where);
    }
    if (state_->shared != nullptr) return state_->shared->minimize(*state_, loss, where);
    const Array losses = state_->take_gate(loss);
    detail::Updates updates(*state_, loss);
    state_->backward(
        loss,
        [&](std::size_t slot, detail::SlotGradient gradient) { updates.add(slot, std::move(gradient)); },
        where);
    const NoGrad constant;
    const detail::Attribution attribution(where);
    updates.decide(losses, updates.squares());
  });
}

void optim::Optimizer::accumulate(const Array& loss, Where where) {
  detail::with_loss("accumulate", loss, where, [&] { state_->accumulate(loss, where); });
}

Array optim::Optimizer::dynamic_loss_scale(Where where) const {
  const detail::NoImplicitConversions placed;
  return copy(state_->dynamic_scale.value(), where);
}

Array optim::Optimizer::skipped_steps(Where where) const {
  const detail::NoImplicitConversions placed;
  return state_->skipped->total(where);
}

double optim::Optimizer::learning_rate() const { return state_->rate(); }

void optim::Optimizer::set_learning_rate(double rate, Where where) {
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  detail::checked_call("set_learning_rate", where, [&] { state_->set_rate(rate); });
}

}  // namespace sluice
