// Declares what all optimisers share, which is the path from a loss to each parameter's update.
#pragma once

#include <sluice/nn/freeze.h>
#include <sluice/optim.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/optim/accumulated_rows.h"
#include "graph/optim/loss_scale.h"
#include "graph/optim/skipped_steps.h"
#include "ops/autograd/gradients.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/optimizer/update.h"

namespace sluice::detail {

/// Caches copies of a one-element array, made on demand for each device.
class PerDevice {
 public:
  explicit PerDevice(const Array& first) : copies_{first} {}
  Array on(Device device);

 private:
  std::vector<Array> copies_;
};

/// Holds the gradient that one step has computed for one parameter.
struct SlotGradient {
  /// The gradient is undefined if no loss of the step depends on the parameter.
  Array value;
  /// If only the device knows whether a loss depends on the parameter, this boolean scalar holds the answer.
  Array is_used{};
  /// For a sharded slot, this copy of its piece of the weights is what the update changes.
  Array weights{};
  /// For a sparse slot, and no other, these rows and the value are a `RowSparse`.
  Array rows{};
};

/// Holds what a step descends: a loss to differentiate, or the gradients that the user gave instead.
struct Objective {
  /// With given gradients, this is a constant 0.
  Array loss;
  /// This has a gradient for each slot, or is empty.
  std::vector<SlotGradient> given{};
};

/// Replaces the local `minimize` when other ranks take part in the step.
class SharedStep {
 public:
  virtual ~SharedStep() = default;
  virtual void minimize(OptimizerState& optimizer, const Objective& objective, Where where) = 0;

  /// Returns the error that gradient compression has accumulated on this rank so far.
  [[nodiscard]] virtual std::vector<nn::Buffer> residuals(const OptimizerState& optimizer) const = 0;
  /// These functions copy the weights and the optimiser's state from the parameter servers, if there are any,
  /// and back to them. Every rank must call them.
  virtual void fetch_state(const OptimizerState& optimizer) const = 0;
  virtual void publish_state(const OptimizerState& optimizer) const = 0;
  /// If the state is sharded, returns each slot's whole state, and otherwise nothing. Every rank must call
  /// it. Only rank 0 gets the values, on the host, and the others get their types.
  [[nodiscard]] virtual std::vector<std::vector<Array>> whole_state(
      const OptimizerState& optimizer) const = 0;
};

class OptimizerState {
 public:
  struct Slot {
    std::string name;
    Array weight;
    /// It has been rounded to the weight's type.
    double weight_decay;
    double rate_factor;
    bool is_sparse;
    /// Slots with the same device, type and rate factor share this learning rate.
    Array rate;
    /// Holds the update rule's own arrays, such as the velocity.
    std::vector<Array> state{};
    /// Sums the gradients of micro-batches, if there are any, with a dynamic loss scale divided out.
    Array accumulated{};
    /// A sparse slot has this in place of `accumulated`.
    std::shared_ptr<AccumulatedRows> accumulated_rows{};
    /// If this is set, the state covers only these of the weight's elements, in row-major order.
    std::optional<Region> piece{};

    /// Returns a copy of this rank's piece of an array that has the weight's shape.
    [[nodiscard]] Array piece_of(const Array& whole) const;
    [[nodiscard]] bool is_frozen() const { return nn::is_frozen(weight); }
  };

  OptimizerState(const std::vector<optim::Group>& groups, double rate, double weight_decay,
                 const optim::StepOptions& step);
  virtual ~OptimizerState() = default;

  /// Returns the rule that `update` applies.
  [[nodiscard]] virtual UpdateRule rule(double weight_decay) const = 0;
  /// Returns a name for each array of a slot's state. Checkpoints use the names, and no two rules share one.
  [[nodiscard]] virtual std::vector<std::string> state_names() const = 0;
  /// Returns whether that array of a slot's state has a value for each of the weight's.
  [[nodiscard]] virtual bool is_per_element(std::size_t /*part*/) const { return true; }
  /// Returns whether each weight's update depends on no other weight, so that the state can be sharded.
  [[nodiscard]] virtual bool is_elementwise() const { return true; }
  /// Updates one parameter unless the gate is NaN. With `scales`, the gate also multiplies the gradient. The
  /// gate has the weight's type, and a row-sparse gradient has been coalesced.
  virtual void update(const Slot& slot, const SlotGradient& gradient, const Array& gate, bool scales) const;
  /// Returns whether a step must evaluate the loss itself, so that only `minimize_closure` works.
  [[nodiscard]] virtual bool needs_closure() const { return false; }
  virtual Array minimize_closure(const std::function<Array()>& closure, Where where);
  /// These functions return the update rule's name and its settings for one slot, for use in messages.
  [[nodiscard]] virtual std::string name() const {
    return std::string(float32_update(rule(0), false)->name());
  }
  [[nodiscard]] virtual std::string describe(const Slot& slot) const {
    return to_string(*float32_update(rule(slot.weight_decay), false));
  }
  /// Returns the rule for parameter servers, if they support it. They multiply its decay of 1 by each slot's.
  [[nodiscard]] virtual std::optional<SgdRule> rule_for_servers() const { return {}; }

  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  /// Returns the parameters as they were given, of which some have no slot and some share one.
  [[nodiscard]] const std::vector<nn::Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const optim::StepOptions& options() const { return options_; }
  [[nodiscard]] double rate() const { return rate_; }
  void set_rate(double rate);
  /// Drops a slot's state, but for that of `count` consecutive weights.
  void keep_piece(std::size_t slot, std::int64_t first, std::int64_t count);

  struct NamedState {
    std::string name;
    Array value;
    /// Restores a value, unless it can simply be assigned.
    std::function<void(const Array&)> put{};
  };

  /// These functions return all state besides the weights that a step depends on, under its names in
  /// checkpoints. The common state is the same on all ranks, and the own state differs between them.
  /// Every rank must ask for the common state; see `SharedStep::whole_state`.
  [[nodiscard]] virtual std::vector<NamedState> common_state();
  [[nodiscard]] std::vector<NamedState> own_state() const;

  [[nodiscard]] bool scales_dynamically(const Array& loss) const;
  [[nodiscard]] bool scales(const Array& loss) const {
    return options_.loss_scale.value_or(1) != 1 || scales_dynamically(loss);
  }

  /// Takes one step. Call it through `with_loss`.
  void minimize(const Objective& objective, Where where);
  void accumulate(const Array& loss, Where where);
  /// Returns a scalar that is finite only if every loss of this step is finite. Call it once per step.
  Array take_gate(const Array& loss);
  /// Streams the gradients, plus any accumulated ones, as `stream_gradients` does. Frozen slots get none.
  void backward(const Objective& objective, const std::function<void(std::size_t, SlotGradient)>& sink,
                Where where);

  /// Gradients are divided by the number of ranks, so that summing them over the ranks gives their mean.
  int ranks = 1;
  std::unique_ptr<SharedStep> shared;
  DynamicScale dynamic_scale;
  /// No step depends on these counts, so checkpoints leave them out.
  std::shared_ptr<SkippedSteps> skipped;
  /// Holds the last step's gradient norm. It is float64 if any weight is, and so is the step's gate.
  Array norm;
  /// Is false if ranks took the last step without measuring the norm of their mean gradient.
  bool knows_norm = true;
  /// Becomes true once a step has been queued or recorded.
  bool used = false;

 protected:
  std::vector<Slot> slots_;

 private:
  void add_slot(const nn::Parameter& parameter, const optim::Group& group, double weight_decay);
  /// Passes each gradient to `sink`, with the dynamic loss scale that the gradient carries, or null.
  void stream(const Objective& objective,
              const std::function<void(std::size_t, SlotGradient, PerDevice*)>& sink, Where where);

  std::vector<nn::Parameter> parameters_;
  optim::StepOptions options_;
  double rate_;
  /// Pairs each learning-rate array with its rate factor.
  std::vector<std::pair<Array, double>> rates_;
  Array accumulated_loss_;
  Array accumulated_count_;
};

/// Returns a vector on `device` whose sum is the joint squared norm of the arrays. It is float64 if any is.
Array squared_norms(std::span<const Array> arrays, Device device);

/// Holds a step's updates until the last gradient arrives, since one non-finite gradient cancels them all.
class Updates {
 public:
  Updates(OptimizerState& optimizer, const Array& loss);

  /// Returns whether the gradients are multiplied by a factor that clips them or undoes the loss scale.
  [[nodiscard]] bool scales() const { return scales_; }
  void add(std::size_t slot, SlotGradient gradient);
  /// Returns the squared norms of the gradients added so far, on the device that decides the step.
  [[nodiscard]] Array squares() const;
  /// Decides whether to skip the step, counts a skip, and applies the updates. Gradients that are added later
  /// are applied at once. See `StepGate`.
  void decide(const Array& losses, const Array& squares);
  /// Returns the gradient factor that `decide` computed, which is NaN if the step is skipped.
  [[nodiscard]] Array factor();

 private:
  void apply(std::size_t slot, const SlotGradient& gradient);
  void prefetch_after(std::size_t index) const;

  OptimizerState& optimizer_;
  bool is_dynamic_;
  bool scales_;
  std::optional<PerDevice> factor_;
  std::vector<std::pair<std::size_t, SlotGradient>> waiting_;
};

/// Throws unless `value` is finite and not negative.
void check_setting(const char* name, double value);
SgdRuleOf<double> checked_rule(const optim::SgdOptions& options);
/// Returns the group with no parameter sparse, for an optimiser that has no lazy form.
optim::Group without_sparse(optim::Group group);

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

inline std::vector<optim::Group> one_group(const std::vector<nn::Parameter>& parameters) {
  return {optim::Group{.parameters = parameters}};
}

template <typename State, typename Options>
std::shared_ptr<OptimizerState> make_optimizer(const char* name, const std::vector<optim::Group>& groups,
                                               const Options& options, const optim::StepOptions& step,
                                               Where where) {
  const Attribution attribution(where);
  const NoImplicitConversions placed;
  return checked_call(name, where, [&] { return std::make_shared<State>(groups, options, step); });
}

struct OptimizerAccess {
  static OptimizerState& state(const optim::Optimizer& optimizer) { return *optimizer.state_; }
};

}  // namespace sluice::detail
