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

/// Returns a float32 scalar that is finite only if the loss is.
Array loss_as_gate(const Array& loss) {
  const Array value = reshape(detach(loss), {});
  return value.dtype() == DType::float64 ? where(isfinite(value), 0.0, NAN) : astype(value, DType::float32);
}

void require_no_closure(const OptimizerState& optimizer) {
  if (!optimizer.needs_closure()) return;
  throw Error(optimizer.name() +
              " evaluates the loss many times in a step; give minimize a function that "
              "returns the loss");
}

Device device_of_first(const std::vector<optim::Group>& groups) {
  for (const optim::Group& group : groups) {
    if (!group.parameters.empty() && group.parameters[0].value.defined())
      return group.parameters[0].value.device();
  }
  return cpu();
}

}  // namespace

void check_setting(const char* name, double value) {
  require(std::isfinite(value) && value >= 0, "the {} must be finite and not negative, but is {}", name,
          value);
}

optim::Group without_sparse(optim::Group group) {
  for (nn::Parameter& parameter : group.parameters) parameter.options.sparse = false;
  return group;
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
  require(step.clip_norm >= 0, "the norm to clip to must not be negative, but is {}", step.clip_norm);
  require(step.micro_batches >= 1, "a step needs at least 1 micro-batch, but got {}", step.micro_batches);
  require(step.max_skipped_steps >= 0, "max_skipped_steps must not be negative, but is {}",
          step.max_skipped_steps);
  const double scale = step.loss_scale.value_or(1);
  require(std::isfinite(scale) && scale > 0, "the loss scale must be finite and above 0, but is {}", scale);
  std::unordered_map<const Storage*, std::pair<const optim::Group*, std::size_t>> seen;
  for (const optim::Group& group : groups) {
    check_setting("rate factor", group.rate_factor);
    check_setting("weight decay", group.weight_decay.value_or(weight_decay));
    for (const nn::Parameter& parameter : group.parameters) {
      const auto& [name, weight, settings] = parameters_.emplace_back(parameter);
      if (!settings.trainable) continue;
      require(weight.defined() && !weight.is_symbolic() && data_of(weight).is_parameter,
              "{:?} was not made with parameter()", name);
      require(!settings.sparse || weight.rank() > 0, "{:?} is sparse, but a scalar has no rows", name);
      const auto [first, is_new] = seen.try_emplace(data_of(weight).storage.get(), &group, slots_.size());
      require(first->second.first == &group, "{:?} is in two groups", name);
      if (is_new) add_slot(parameter, group, weight_decay);  // a tied weight is updated once
      slots_[first->second.second].is_sparse |= settings.sparse;
    }
  }
  require(!slots_.empty(), "there is no trainable parameter");
  DType widest = DType::float32;
  for (const Slot& slot : slots_) widest = promote_types(widest, slot.weight.dtype());
  norm = zeros({}, {widest, skipped->counts().device()});
  if (step.micro_batches == 1) return;
  for (Slot& slot : slots_) {
    if (slot.is_sparse) {
      slot.accumulated_rows = std::make_shared<AccumulatedRows>(slot.weight);
    } else {
      slot.accumulated = zeros_like(slot.weight);
    }
  }
  accumulated_loss_ = zeros({}, {.device = slots_[0].weight.device()});
  accumulated_count_ = zeros_like(accumulated_loss_);
}

void OptimizerState::add_slot(const nn::Parameter& parameter, const optim::Group& group,
                              double weight_decay) {
  const auto& [name, weight, settings] = parameter;
  const ArrayOptions like{weight.dtype(), weight.device()};
  require(like.dtype == DType::float32 || like.dtype == DType::float64,
          "{:?} is {}, but optimisers take float32 or float64", name, to_string(like.dtype));
  auto rate = std::ranges::find_if(rates_, [&](const auto& held) {
    return held.first.device() == like.device && held.first.dtype() == like.dtype &&
           held.second == group.rate_factor;
  });
  if (rate == rates_.end())
    rate = rates_.emplace(rate, full({}, rate_ * group.rate_factor, like), group.rate_factor);
  const double decay = settings.decay ? group.weight_decay.value_or(weight_decay) : 0;
  slots_.push_back({.name = name,
                    .weight = weight,
                    .weight_decay = like.dtype == DType::float64 ? decay : static_cast<float>(decay),
                    .rate_factor = group.rate_factor,
                    .is_sparse = settings.sparse,
                    .rate = rate->first});
}

void OptimizerState::update(const Slot& slot, const SlotGradient& gradient, const Array& gate,
                            bool scales) const {
  apply_update(rule(slot.weight_decay), scales,
               {slot.weight, slot.state, gradient.value, gradient.rows, slot.rate, gate});
}

void OptimizerState::set_rate(double rate) {
  require(active_recorder() == nullptr || active_recorder()->executes_immediately,
          "the rate would be the same at every run of a graph that is traced once; set it outside");
  check_setting("learning rate", rate);
  rate_ = rate;
  for (auto& [held, factor] : rates_) held.assign(full_like(held, rate * factor));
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

std::vector<OptimizerState::NamedState> OptimizerState::common_state() {
  std::vector<NamedState> all{{.name = "loss_scale", .value = dynamic_scale.value()},
                              {.name = "good_steps", .value = dynamic_scale.good_steps()}};
  const std::vector<std::string> names = state_names();
  const auto whole = shared != nullptr ? shared->whole_state(*this) : std::vector<std::vector<Array>>();
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    for (std::size_t i = 0; i < slot.state.size(); ++i) {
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

std::vector<OptimizerState::NamedState> OptimizerState::own_state() const {
  std::vector<NamedState> all;
  if (shared != nullptr) {
    for (const auto& [name, value] : shared->residuals(*this)) all.push_back({.name = name, .value = value});
  }
  if (options_.micro_batches == 1) return all;
  all.push_back({.name = "accumulated_loss", .value = accumulated_loss_});
  all.push_back({.name = "accumulated_count", .value = accumulated_count_});
  for (const Slot& slot : slots_) {
    if (!slot.is_sparse) {
      all.push_back({.name = "accumulated/" + slot.name, .value = slot.accumulated});
      continue;
    }
    const std::shared_ptr<AccumulatedRows>& rows = slot.accumulated_rows;
    const auto [table, padding] = rows->saved();
    all.push_back({.name = "accumulated_rows/" + slot.name,
                   .value = table,
                   .put = [rows](const Array& saved) { rows->restore_table(saved); }});
    all.push_back({.name = "accumulated_padding/" + slot.name,
                   .value = padding,
                   .put = [rows](const Array& saved) { rows->restore_padding(saved); }});
  }
  return all;
}

bool OptimizerState::scales_dynamically(const Array& loss) const {
  return !options_.loss_scale.has_value() && came_through_float16(loss);
}

void OptimizerState::stream(const Objective& objective,
                            const std::function<void(std::size_t, SlotGradient, PerDevice*)>& sink,
                            Where where) {
  std::vector<Array> weights;
  std::vector<bool> sparse;
  std::vector<std::size_t> slot_of;
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].is_frozen()) continue;
    weights.push_back(slots_[slot].weight);
    sparse.push_back(slots_[slot].is_sparse);
    slot_of.push_back(slot);
  }
  require(!weights.empty(), "all {} of the optimiser's parameters are frozen", slots_.size());
  const double share = options_.loss_scale.value_or(1) / ranks / options_.micro_batches;
  if (!objective.given.empty()) {
    const NoGrad constant;
    // The gradients are scaled, and ordered, as a backward pass would leave them.
    for (std::size_t index = slot_of.size(); index-- > 0;) {
      SlotGradient gradient = objective.given[slot_of[index]];
      if (gradient.value.defined() && share != 1) gradient.value = gradient.value * share;
      sink(slot_of[index], std::move(gradient), nullptr);
    }
    used = true;
    return;
  }
  const Array& loss = objective.loss;
  const bool is_dynamic = scales_dynamically(loss);
  PerDevice scale(dynamic_scale.value());
  const auto attributed = [&](std::size_t index, Array gradient, Array rows) {
    const Attribution attribution(where);
    sink(slot_of[index], {.value = std::move(gradient), .rows = std::move(rows)},
         is_dynamic ? &scale : nullptr);
  };
  const Array seed =
      is_dynamic ? to_device(dynamic_scale.value() * share, loss.device(), where)
                 : full({}, share, {promote_types(loss.dtype(), DType::float32), loss.device()}, where);
  Array active = is_dynamic ? dynamic_scale.value() : Array();
  if (!is_dynamic && scales(loss))
    active = full({}, options_.loss_scale.value_or(1), {.device = loss.device()}, where);
  const ActiveLossScale announced(active);
  stream_gradients(loss, weights, sparse, seed, attributed, where);
  used = true;
}

void OptimizerState::minimize(const Objective& objective, Where where) {
  require_no_closure(*this);
  if (Recorder* recorder = active_recorder()) {
    recorder->before_each_run([counts = skipped](Where at) { counts->check(at); }, where);
  } else {
    skipped->check(where);
  }
  if (shared != nullptr) return shared->minimize(*this, objective, where);
  const Array losses = take_gate(objective.loss);
  Updates updates(*this, objective.loss);
  backward(
      objective, [&](std::size_t slot, SlotGradient gradient) { updates.add(slot, std::move(gradient)); },
      where);
  const NoGrad constant;
  const Attribution attribution(where);
  updates.decide(losses, updates.squares());
}

Array OptimizerState::minimize_closure(const std::function<Array()>& closure, Where where) {
  const Array loss = closure();
  with_loss("minimize", loss, where, [&] { minimize({.loss = loss}, where); });
  return detach(loss, where);
}

void OptimizerState::accumulate(const Array& loss, Where where) {
  require_no_closure(*this);
  require(options_.micro_batches > 1,
          "the optimiser was made for one micro-batch; set StepOptions::micro_batches");
  const auto keep = [&](std::size_t index, const SlotGradient& gradient, PerDevice* scale) {
    const Array& value = gradient.value;
    if (!value.defined()) return;
    const Array unscaled = scale != nullptr ? value / scale->on(value.device()) : value;
    if (slots_[index].is_sparse) return slots_[index].accumulated_rows->add({gradient.rows, unscaled});
    slots_[index].accumulated += unscaled;
  };
  stream({.loss = loss}, keep, where);
  const Attribution attribution(where);
  const Array near = to_device(loss_as_gate(loss), accumulated_loss_.device());
  accumulated_loss_ += near;
  accumulated_count_ += one_depending_on(near);  // a micro-batch that fails is not counted
}

Array OptimizerState::take_gate(const Array& loss) {
  Array gate = loss_as_gate(loss);
  if (!accumulated_loss_.defined()) return gate;
  gate = gate + to_device(accumulated_loss_, gate.device());
  accumulated_loss_.assign(zeros_like(accumulated_loss_));
  return gate;
}

void OptimizerState::backward(const Objective& objective,
                              const std::function<void(std::size_t, SlotGradient)>& sink, Where where) {
  if (options_.micro_batches == 1) {
    stream(
        objective,
        [&](std::size_t index, SlotGradient gradient, PerDevice*) { sink(index, std::move(gradient)); },
        where);
    return;
  }
  // Each gradient was divided by the configured number of micro-batches, so correct for the actual count.
  // That count is on the device, where compiled steps update it.
  PerDevice corrections(options_.micro_batches / (astype(accumulated_count_, norm.dtype()) + 1));
  accumulated_count_.assign(zeros_like(accumulated_count_));
  const auto with_accumulated = [&](std::size_t index, const SlotGradient& last, PerDevice* scale) {
    Slot& slot = slots_[index];
    const Device device = slot.weight.device();
    const Array correction = astype(corrections.on(device), slot.weight.dtype());
    if (slot.is_sparse) {
      const RowSparse total = slot.accumulated_rows->take({last.rows, last.value},
                                                          scale != nullptr ? scale->on(device) : Array());
      if (!total.values.defined()) return sink(index, {});
      return sink(index, {.value = total.values * correction, .rows = total.rows});
    }
    const Array earlier = scale != nullptr ? slot.accumulated * scale->on(device) : slot.accumulated;
    SlotGradient mean{.value = (last.value.defined() ? last.value + earlier : earlier) * correction};
    if (!last.value.defined()) mean.is_used = any(slot.accumulated != 0);
    slot.accumulated.assign(zeros_like(slot.accumulated));
    sink(index, std::move(mean));
  };
  stream(objective, with_accumulated, where);
}

Array squared_norms(std::span<const Array> arrays, Device device) {
  const auto is_wide = [](const Array& array) { return array.dtype() == DType::float64; };
  std::vector<Array> parts;
  while (!arrays.empty()) {
    std::size_t count = 1;
    while (!is_wide(arrays[0]) && count < std::min(arrays.size(), SumsOfSquares::kMostOperands) &&
           arrays[count].device() == arrays[0].device() && !is_wide(arrays[count]))
      ++count;
    const Array squares = is_wide(arrays[0]) ? reshape(sum(square(arrays[0])), {1})
                                             : apply_into(std::make_shared<const SumsOfSquares>(),
                                                          arrays.first(count), {}, Where::current())[0];
    parts.push_back(to_device(squares, device));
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
  if (gradient.rows.defined()) {
    RowSparse sums = coalesce({gradient.rows, gradient.value}, optimizer_.slots()[slot].weight.shape()[0]);
    gradient.rows = std::move(sums.rows);
    gradient.value = std::move(sums.values);
  }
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
  const Array& norm = optimizer_.norm;
  std::vector operands{to_device(losses, skips.device()),
                       astype(to_device(squares, skips.device()), norm.dtype()), skips, norm};
  if (is_dynamic_) operands.push_back(optimizer_.dynamic_scale.value());
  const optim::StepOptions& options = optimizer_.options();
  const auto gate = std::make_shared<const StepGate>(options.clip_norm, options.loss_scale.value_or(1));
  const Array factor = apply_into(gate, operands, std::array{Array(), skips, norm}, Where::current())[0];
  factor_.emplace(factor);
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    prefetch_after(i);
    apply(waiting_[i].first, std::exchange(waiting_[i].second, {}));
  }
  waiting_.clear();
  if (is_dynamic_) optimizer_.dynamic_scale.adapt(astype(factor, DType::float32));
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
  if (gate.dtype() != gradient.value.dtype()) gate = astype(gate, gradient.value.dtype());
  if (gradient.is_used.defined()) gate = where(to_device(gradient.is_used, device), gate, NAN);
  if (!gradient.weights.defined())
    return optimizer_.update(optimizer_.slots()[slot], gradient, gate, scales_);
  OptimizerState::Slot piece = optimizer_.slots()[slot];
  piece.weight = gradient.weights;
  optimizer_.update(piece, gradient, gate, scales_);
}

}  // namespace detail

optim::Optimizer::Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}

void optim::Optimizer::minimize(const Array& loss, Where where) {
  detail::with_loss("minimize", loss, where, [&] { state_->minimize({.loss = loss}, where); });
}

Array optim::Optimizer::minimize(const std::function<Array()>& closure, Where where) {
  if (!closure) throw Error("minimize: the closure is empty", where);
  return state_->minimize_closure(closure, where);
}

void optim::Optimizer::accumulate(const Array& loss, Where where) {
  detail::with_loss("accumulate", loss, where, [&] { state_->accumulate(loss, where); });
}

const std::vector<nn::Parameter>& optim::Optimizer::parameters() const { return state_->parameters(); }

Array optim::Optimizer::gradient_norm(Where where) const {
  if (!state_->knows_norm) {
    throw Error(
        "gradient_norm: the ranks measure it only to clip by it; set StepOptions::clip_norm, to "
        "INFINITY for no clipping",
        where);
  }
  const detail::NoImplicitConversions placed;
  return copy(state_->norm, where);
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
