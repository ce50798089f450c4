// Hands gradients to the user, and takes them back for a step.
#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <unordered_map>
#include <unordered_set>

#include "graph/optim/optimizer.h"

namespace sluice {
namespace detail {
namespace {

/// Returns the gradient in the type, on the device and in the form that the slot's update takes.
SlotGradient for_slot(const OptimizerState::Slot& slot, const optim::Gradient& given) {
  const Shape& shape = slot.weight.shape();
  require(is_floating(given.values.dtype()), "the gradient of {:?} must hold floats, but is {}", slot.name,
          to_string(given.values.dtype()));
  const Array values = astype(to_device(detach(given.values), slot.weight.device()), slot.weight.dtype());
  if (!given.rows.defined()) {
    require(values.shape() == shape, "{:?} is {}, but its gradient is {}", slot.name, shape, values.shape());
    return {.value = values, .rows = slot.is_sparse ? all_rows(values).rows : Array()};
  }
  const RowSparse sparse = checked_rows(given.rows, values, shape);
  if (!slot.is_sparse) return {.value = to_dense(sparse, shape[0])};
  return {.value = sparse.values, .rows = sparse.rows};
}

std::vector<SlotGradient> for_slots(const OptimizerState& optimizer,
                                    const std::vector<optim::Gradient>& given) {
  const std::vector<nn::Parameter>& parameters = optimizer.parameters();
  require(given.size() == parameters.size(),
          "the optimiser was given {} parameter(s), but got {} gradient(s)", parameters.size(), given.size());
  std::unordered_map<const Versions*, std::size_t> slot_of;
  for (const auto& slot : optimizer.slots())
    slot_of.emplace(&data_of(slot.weight).versions(), slot_of.size());
  std::vector<SlotGradient> gradients(slot_of.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!parameters[i].options.trainable || !given[i].values.defined()) continue;
    const std::size_t slot = slot_of.at(&data_of(parameters[i].value).versions());
    if (gradients[slot].value.defined()) continue;
    Array& value = (gradients[slot] = for_slot(optimizer.slots()[slot], given[i])).value;
    // A gradient may be another parameter, as that of a·b is, and must not change when that is updated.
    if (slot_of.contains(&data_of(value).versions())) value = copy(value);
  }
  return gradients;
}

}  // namespace
}  // namespace detail

std::vector<optim::Gradient> optim::gradients(const Array& loss, const std::vector<nn::Parameter>& parameters,
                                              Where where) {
  std::vector<Gradient> all(parameters.size());
  detail::with_loss("gradients", loss, where, [&] {
    const detail::Attribution attribution(where);
    std::vector<Array> weights;
    std::vector<bool> sparse;
    // A tied weight is differentiated once, and has several places in the result.
    std::vector<std::vector<std::size_t>> places;
    std::unordered_map<const detail::Versions*, std::size_t> seen;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const auto& [name, weight, options] = parameters[i];
      if (!options.trainable || nn::is_frozen(weight)) continue;
      detail::require(weight.defined() && detail::data_of(weight).is_parameter,
                      "{:?} was not made with parameter()", name);
      const auto [entry, is_new] = seen.try_emplace(&detail::data_of(weight).versions(), weights.size());
      if (is_new) {
        weights.push_back(weight);
        sparse.push_back(false);
        places.emplace_back();
      }
      if (options.sparse && weight.rank() > 0) sparse[entry->second] = true;
      places[entry->second].push_back(i);
    }
    // The terms of a sum share one gradient array, but the caller may write into each, so copy it.
    std::unordered_set<const detail::Versions*> returned;
    const auto keep = [&](std::size_t index, const Array& values, const Array& rows) {
      if (!values.defined()) return;
      for (const std::size_t place : places[index]) {
        const bool is_own = returned.insert(&detail::data_of(values).versions()).second;
        all[place] = {is_own ? detach(values) : copy(values), rows.defined() ? copy(rows) : Array()};
      }
    };
    detail::stream_gradients(loss, weights, sparse, ones({}, {.device = loss.device()}), keep, where);
  });
  return all;
}

void optim::Optimizer::step(const std::vector<Array>& gradients, Where where) {
  std::vector<Gradient> dense;
  for (const Array& gradient : gradients) dense.push_back({.values = gradient});
  step(dense, where);
}

void optim::Optimizer::step(const std::vector<Gradient>& gradients, Where where) {
  std::vector<Array> arrays;
  for (const auto& [values, rows] : gradients) arrays.insert(arrays.end(), {values, rows});
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  const NoGrad constant;
  detail::checked_call("step", where, [&] {
    const detail::RecordingScope scope(detail::recorder_for(arrays));
    state_->minimize({.loss = zeros({}, {.device = state_->norm.device()}),
                      .given = detail::for_slots(*state_, gradients)},
                     where);
  });
}

}  // namespace sluice
