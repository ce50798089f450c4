#include "graph/optim/moving_average.h"

#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <unordered_set>

#include "graph/optim/optimizer.h"
#include "ops/expression/formula.h"

namespace sluice {
namespace detail {
namespace {

template <typename Work>
void average_call(const char* name, Where where, Work work) {
  const Attribution attribution(where);
  const NoImplicitConversions placed;
  const NoGrad constant;
  checked_call(name, where, work);
}

std::shared_ptr<MovingAverageState> make_average(const std::vector<nn::Parameter>& parameters,
                                                 const std::vector<nn::Buffer>& buffers,
                                                 const optim::MovingAverageOptions& options, Where where) {
  auto state = std::make_shared<MovingAverageState>(MovingAverageState{.options = options});
  average_call("MovingAverage", where, [&] {
    require(active_recorder() == nullptr,
            "it would start afresh at every call; make it outside the compiled function");
    require(options.decay >= 0 && options.decay <= 1, "the decay must be from 0 to 1, but is {}",
            options.decay);
    std::unordered_set<const Versions*> seen;
    const auto add = [&](const std::string& name, const Array& value, bool is_buffer) {
      require(value.defined() && !value.is_symbolic(), "{:?} is not an array with values", name);
      if (!is_floating(value.dtype()) || !seen.insert(&data_of(value).versions()).second) return;
      const Array average =
          zeros(value.shape(), {promote_types(value.dtype(), DType::float32), value.device()});
      state->entries.push_back({.name = name, .value = value, .average = average, .is_buffer = is_buffer});
    };
    for (const nn::Parameter& each : parameters) {
      if (each.options.trainable) add(each.name, each.value, false);
    }
    for (const nn::Buffer& each : buffers) add(each.name, each.value, true);
    require(!state->entries.empty(), "there is no trainable parameter");
    state->updates = zeros({}, {DType::float64, state->entries[0].value.device()});
  });
  return state;
}

void require_unused(const MovingAverageState& state) {
  require(!state.is_in_use, "the model holds the average now; end the scope of use() first");
}

void write_averages(MovingAverageState& state) {
  PerDevice has_started(state.updates > 0);
  for (MovingAverageState::Entry& entry : state.entries)
    entry.value.assign(where(has_started.on(entry.value.device()), entry.average, entry.value));
}

}  // namespace
}  // namespace detail

namespace optim {

MovingAverage::MovingAverage(const nn::Module& model, const MovingAverageOptions& options, Where where)
    : state_(detail::make_average(model.parameters(),
                                  options.buffers ? model.buffers() : std::vector<nn::Buffer>(), options,
                                  where)) {}

MovingAverage::MovingAverage(const std::vector<nn::Parameter>& parameters,
                             const MovingAverageOptions& options, Where where)
    : state_(detail::make_average(parameters, {}, options, where)) {}

void MovingAverage::update(Where where) {
  detail::average_call("update", where, [&] {
    detail::require_unused(*state_);
    if (detail::Recorder* recorder = detail::active_recorder())
      recorder->before_each_run([state = state_](Where) { detail::require_unused(*state); }, where);
    Array& count = state_->updates;
    Array decay = full_like(count, state_->options.decay);
    if (state_->options.warm_up) decay = minimum(decay, (1 + count) / (10 + count));
    const Array wide = sluice::where(count == 0, 1, 1 - decay);
    detail::PerDevice wide_shares(wide);
    detail::PerDevice shares(astype(wide, DType::float32));
    // In this form the average of a weight that does not change stays exactly equal to it.
    const auto blend = [](const Array& average, const Array& value, const Array& share) {
      return sluice::where(share == 1, value, average + (share * (value - average)));
    };
    for (auto& [name, value, average, is_buffer] : state_->entries) {
      const Array share = (average.dtype() == DType::float64 ? wide_shares : shares).on(average.device());
      average.assign(detail::one_pass("moving_average", blend, average, value, share));
    }
    count += 1;
  });
}

MovingAverage::Use MovingAverage::use(Where where) { return {state_, where}; }

void MovingAverage::copy_to_model(Where where) {
  detail::average_call("copy_to_model", where, [&] {
    detail::require_unused(*state_);
    detail::write_averages(*state_);
  });
}

MovingAverage::Use::Use(std::shared_ptr<detail::MovingAverageState> state, Where where)
    : state_(std::move(state)), where_(where) {
  detail::average_call("use", where, [&] {
    detail::require_unused(*state_);
    for (const auto& entry : state_->entries) before_.push_back(copy(entry.value));
    detail::write_averages(*state_);
    state_->is_in_use = true;
  });
}

MovingAverage::Use::~Use() {
  state_->is_in_use = false;
  detail::average_call("use", where_, [&] {
    for (std::size_t i = 0; i < before_.size(); ++i) state_->entries[i].value.assign(before_[i]);
  });
}

}  // namespace optim
}  // namespace sluice
