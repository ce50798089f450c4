// Implements the backward pass, which eager and symbolic arrays share.
#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "ops/autograd/gradients.h"
#include "ops/autograd/hooks.h"
#include "ops/autograd/lookups.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/prefetch.h"
#include "ops/core/primitives.h"
#include "ops/core/recorder.h"
#include "ops/core/tape.h"
#include "ops/debug/backward_watch.h"
#include "ops/reduction/reduction.h"

namespace sluice {
namespace detail {
namespace {

/// Describes the backward pass of an optimiser's step, whose gradients are multiplied by a scalar.
struct StepScale {
  /// It is undefined in any other pass.
  Array factor{};
  /// The gradients pass through float16, so some steps are expected to overflow.
  bool may_overflow = false;
};

class ReverseWalk {
 public:
  /// The walk leaves out the nodes whose sequence numbers are below `oldest`.
  ReverseWalk(std::span<const TapeEdge> outputs, std::span<const Array> inputs, const GradOptions& options,
              std::uint64_t oldest = 0, StepScale scale = {})
      : options_(options), oldest_(oldest), scale_(std::move(scale)) {
    visits_.reserve(3 * inputs.size());
    for (const Array& input : inputs) visit(data_of(input).edge.node).is_goal = true;
    find_ancestors(outputs);
    for (Visit* each : order_) choose_inputs(*each);
  }

  /// Turns on NaN detection for this pass, if the thread has it on. `report_nans` must follow the pass.
  void watch_for_nans(const Where& where) {
    if (can_watch_for_nans()) watch_ = std::make_unique<BackwardWatch>(scale_.may_overflow, where);
  }
  void report_nans() const {
    if (watch_ != nullptr) watch_->finish();
  }

  void run(std::span<const TapeEdge> outputs, std::span<const Array> seeds) {
    for (std::size_t i = 0; i < outputs.size(); ++i) accumulate(outputs[i], seeds[i]);
    for (auto each = order_.rbegin(); each != order_.rend(); ++each) step_back(**each);
  }

  /// Runs the backward pass, and hands over the gradients of `goals`; see `stream_gradients`.
  void stream(const TapeEdge& output, const Array& seed, std::span<const Array> goals,
              const std::vector<bool>& sparse, const GradientSink& sink) {
    for (std::size_t i = 0; i < goals.size(); ++i) {
      if (sparse[i])
        lookups_.add_table(goals[i], watch_ != nullptr || data_of(goals[i]).edge.node->has_hooks);
    }
    const std::vector<Completion> completions = last_needs(goals);
    auto next = completions.begin();
    accumulate(output, seed);
    for (std::size_t position = order_.size(); position-- > 0;) {
      prefetch_before(position);
      step_back(*order_[position]);
      for (; next != completions.end() && next->position == position; ++next) {
        const std::size_t index = next->goal;
        const Array& goal = goals[index];
        Array gradient = gradient_at(data_of(goal).edge);
        visits_.at(data_of(goal).edge.node.get()).gradients = RecycledVector<Array>();
        if (sparse[index] && reaches(data_of(goal).edge)) {
          RowSparse rows = lookups_.gradient_of(goal, gradient);
          sink(index, std::move(rows.values), std::move(rows.rows));
          continue;
        }
        if (!gradient.defined() && reaches(data_of(goal).edge)) gradient = zeros_like(goal);
        // Without its base, a reshaped gradient may be the only handle to its storage.
        if (gradient.defined() && data_of(gradient).view != nullptr) gradient = alias_of(gradient);
        sink(index, std::move(gradient), {});
      }
    }
  }

  [[nodiscard]] bool reaches_a_goal() const { return std::ranges::any_of(order_, &Visit::is_goal); }

  /// Returns whether the output depends on `goal`.
  [[nodiscard]] bool reaches(const TapeEdge& goal) const {
    return contains(visits_.at(goal.node.get()).reached, goal.output);
  }

  /// Returns whether the output depends on a non-goal parameter that was assigned values from `goal`.
  [[nodiscard]] bool reaches_by_assignment(const TapeEdge& goal) const {
    return std::ranges::any_of(order_, [&](const Visit* each) {
      return !each->is_goal && std::ranges::count(each->node->assigned_from, goal.node->sequence) > 0;
    });
  }

  /// Returns the gradient at the edge, or an undefined array if no gradient reached it.
  /// Every use of the edge must have been walked.
  [[nodiscard]] Array gradient_at(const TapeEdge& edge) {
    Visit& goal = visits_.at(edge.node.get());
    if (goal.gradients.empty()) return {};
    call_hooks(goal);
    if (watch_ != nullptr) watch_->deliver(*edge.node, goal.gradients[edge.output]);
    return goal.gradients[edge.output];
  }

 private:
  struct Visit {
    std::shared_ptr<TapeNode> node;
    /// Copies the node's sequence number, so that sorting does not touch the nodes.
    std::uint64_t sequence;
    bool is_goal = false;
    bool has_called_hooks = false;
    /// Marks the node's outputs that the differentiated output depends on.
    Slots reached = 0;
    /// Marks the inputs that lead to a goal.
    Slots wanted = 0;
    RecycledVector<Array> gradients{};
  };

  /// Prefetches the next nodes in three pipelined stages: the node, its lists, and its saved values.
  void prefetch_before(std::size_t position) const {
    if (position < 3) return;
    prefetch_bytes(order_[position - 3]->node.get(), sizeof(TapeNode));
    const TapeNode& later = *order_[position - 2]->node;
    prefetch_bytes(later.op.get());
    prefetch_bytes(later.inputs.data(), later.inputs.size() * sizeof(TapeEdge));
    prefetch_bytes(later.input_types.data(), later.input_types.size() * sizeof(TensorType));
    prefetch_bytes(later.saved_inputs.data());
    for (const SavedValue& saved : order_[position - 1]->node->saved_inputs) prefetch_array(saved.array);
  }

  Visit& visit(const std::shared_ptr<TapeNode>& node) {
    const auto found = visits_.find(node.get());
    if (found != visits_.end()) return found->second;
    return visits_.emplace(node.get(), Visit{.node = node, .sequence = node->sequence}).first->second;
  }

  [[nodiscard]] bool is_outside(const TapeEdge& edge) const {
    return edge.node == nullptr || (oldest_ > 0 && edge.node->sequence < oldest_);
  }

  void find_ancestors(std::span<const TapeEdge> outputs) {
    const auto reach = [&](const TapeEdge& edge) {
      if (is_outside(edge)) return;
      Visit& found = visit(edge.node);
      if (found.reached == 0) order_.push_back(&found);
      found.reached |= slot(edge.output);
    };
    std::ranges::for_each(outputs, reach);
    for (std::size_t next = 0; next < order_.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      for (const TapeEdge& edge : order_[next]->node->inputs) reach(edge);
    }
    std::ranges::sort(order_, {}, &Visit::sequence);
  }

  /// Pairs a goal with the position in `order_` of the oldest node that uses it.
  struct Completion {
    std::size_t position;
    std::size_t goal;
    friend auto operator<=>(const Completion&, const Completion&) = default;
  };

  /// Returns when each goal's gradient is complete, in backward order. A use may be through a detached alias,
  /// which has no edge. Goals that nothing uses are complete from the start.
  [[nodiscard]] std::vector<Completion> last_needs(std::span<const Array> goals) {
    std::pmr::unordered_map<const void*, std::size_t> oldest_use(3 * order_.size(), &memory_);
    for (std::size_t position = 0; position < order_.size(); ++position) {
      const TapeNode& node = *order_[position]->node;
      for (const TapeEdge& edge : node.inputs) oldest_use.try_emplace(edge.node.get(), position);
      for (const SavedValue& saved : node.saved_inputs) {
        if (saved.array.defined()) oldest_use.try_emplace(&data_of(saved.array).versions(), position);
      }
    }
    const auto use_of = [&](const void* key) {
      const auto found = oldest_use.find(key);
      return found == oldest_use.end() ? order_.size() - 1 : found->second;
    };
    std::vector<Completion> completions;
    completions.reserve(goals.size());
    for (std::size_t index = 0; index < goals.size(); ++index) {
      const ArrayData& goal = data_of(goals[index]);
      completions.push_back(
          {.position = std::min(use_of(goal.edge.node.get()), use_of(&goal.versions())), .goal = index});
    }
    std::ranges::sort(completions, std::greater());
    return completions;
  }

  /// Picks the inputs that need gradients, and checks the saved values before any work is queued.
  void choose_inputs(Visit& current) {
    const TapeNode& node = *current.node;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_outside(node.inputs[i])) continue;
      const Visit& source = visits_.at(node.inputs[i].node.get());
      // A step, like PyTorch's `backward`, also reaches the hooks that are on the way to no goal.
      const bool is_hooked = scale_.factor.defined() && source.node->has_hooks;
      if (source.is_goal || source.wanted != 0 || is_hooked) current.wanted |= slots(i);
    }
    if (current.wanted == 0) return;
    const Saved needed = node.op->saves(current.wanted);
    check_saved(node, node.saved_inputs, needed.inputs, "operand");
    check_saved(node, node.saved_outputs, needed.outputs, "result");
  }

  static bool is_deferred(const ArrayData& data) {
    return data.symbol != nullptr && data.symbol->deferred != nullptr;
  }

  static void check_saved(const TapeNode& node, std::span<const SavedValue> saved, Slots needed,
                          const char* role) {
    const auto call = [&] {
      return fmt::format("{} at {}:{}", node.op->name(), node.where.file_name(), node.where.line());
    };
    if (needed != 0 && saved.empty()) {
      throw Error(
          fmt::format("an earlier grad has released what {} saved; detach what is carried over from an "
                      "earlier step, or give that grad {{.keep_tape = true}}",
                      call()));
    }
    for (std::size_t i = 0; i < saved.size(); ++i) {
      if (!contains(needed, i)) continue;
      const ArrayData& data = data_of(saved[i].array);
      if (is_deferred(data)) std::shared_ptr(data.symbol->deferred)->compute();
      if (is_deferred(data)) {
        throw Error(
            fmt::format("the gradient of {} needs its {} {}, which the compiled function did not keep, and "
                        "whose operands have been overwritten since; take the gradient before writing to "
                        "what that call read, or inside the function",
                        call(), role, data.type.shape));
      }
      if (data.versions().current == saved[i].version) continue;
      throw Error(fmt::format("the gradient of {} needs its {} {}, which has been overwritten in place since",
                              call(), role, saved[i].array.shape()));
    }
  }

  void accumulate(const TapeEdge& edge, const Array& gradient) {
    RecycledVector<Array>& gradients = visits_.at(edge.node.get()).gradients;
    gradients.resize(edge.node->output_count);
    Array& total = gradients[edge.output];
    total = total.defined() ? total + gradient : gradient;
  }

  /// Returns a saved value, attached to the tape if the gradient is to be differentiated.
  [[nodiscard]] Array restore(std::span<const SavedValue> saved, std::size_t index,
                              const TapeEdge& edge) const {
    if (saved.empty() || !saved[index].array.defined()) return {};
    if (!options_.differentiable) return saved[index].array;
    Array taped = alias_of(saved[index].array);
    data_of(taped).edge = edge;
    data_of(taped).edge_version = saved[index].version;
    return taped;
  }

  /// Passes the node's gradients, which must be complete, through its hooks.
  void call_hooks(Visit& current) {
    if (current.gradients.empty() || !current.node->has_hooks ||
        std::exchange(current.has_called_hooks, true))
      return;
    for (const std::shared_ptr<const GradientHook>& hook : hooks_of(*current.node)) {
      Array& gradient = current.gradients[hook->output];
      if (!gradient.defined()) continue;
      const Array before = gradient;
      gradient = hook->apply_to(before, scale_.factor, scale_.may_overflow);
      if (watch_ != nullptr) watch_->hook_replaced(*current.node, before, gradient, hook->where);
    }
  }

  /// Returns the gradient of each wanted input, in that input's shape and type. Any may be undefined.
  [[nodiscard]] std::vector<Array> apply_rule(const Visit& current, std::span<const Array> given) const {
    const TapeNode& node = *current.node;
    std::vector<Array> gradients = node.op->gradient({.input_types = node.input_types,
                                                      .inputs = inputs_,
                                                      .outputs = outputs_,
                                                      .gradients = given,
                                                      .wanted = current.wanted});
    gradients.resize(node.inputs.size());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const TensorType& type = node.input_types[i];
      const bool flows =
          contains(current.wanted, i) && node.inputs[i].node != nullptr && gradients[i].defined();
      gradients[i] = flows ? astype(sum_to(gradients[i], type.shape), type.dtype) : Array();
    }
    return gradients;
  }

  void step_back(Visit& current) {
    call_hooks(current);
    if (current.wanted == 0 || current.gradients.empty()) return;
    TapeNode& node = *current.node;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      inputs_.push_back(restore(node.saved_inputs, i, node.inputs[i]));
    const Slots differentiable = node.op->traits().differentiable_outputs;
    for (std::uint32_t i = 0; i < node.output_count; ++i) {
      outputs_.push_back(restore(node.saved_outputs, i,
                                 contains(differentiable, i) ? TapeEdge{current.node, i} : TapeEdge{}));
    }

    const Attribution attribution(node.where);
    const auto rule = [&](std::span<const Array> given) { return apply_rule(current, given); };
    std::vector<Array> gradients;
    if (!lookups_.keep(node, inputs_, current.gradients[0])) {
      gradients = watch_ == nullptr ? rule(current.gradients)
                                    : watch_->run_rule(node, rule, current.gradients, inputs_, outputs_);
    }
    inputs_.clear();
    outputs_.clear();
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) accumulate(node.inputs[i], gradients[i]);
    }
    if (!current.is_goal) current.gradients = RecycledVector<Array>();
    // A node that saved nothing, such as a view of a weight, may be on other threads' tapes too.
    if (options_.keep_tape || (node.saved_inputs.empty() && node.saved_outputs.empty())) return;
    // A trace's own nodes hold no memory, so they keep their saved values and can be walked again.
    if (const Recorder* recorder = active_recorder();
        recorder != nullptr && node.sequence >= recorder->first_sequence) {
      node.is_spent = true;
      return;
    }
    node.saved_inputs.clear();
    node.saved_outputs.clear();
  }

  GradOptions options_;
  std::uint64_t oldest_;
  StepScale scale_;
  std::unique_ptr<BackwardWatch> watch_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const TapeNode*, Visit> visits_{&memory_};
  /// These are the inputs and outputs of the node whose gradient rule is running.
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
  /// Lists the nodes that the output depends on, oldest first.
  std::vector<Visit*> order_;
  TableLookups lookups_;
};

Array checked_operand(const Array& array) {
  require(array.defined(), "an Array is undefined");
  return as_recorded(array);
}

/// Validates the arguments, and returns the edge at which the backward pass starts.
TapeEdge checked_start(const Array& output, std::span<const Array> inputs) {
  require(output.size() == 1, "the output must have one element, but is {}; take its sum or mean",
          output.shape());
  TapeEdge start = data_of(output).edge;
  const bool by_argument = std::ranges::any_of(inputs, [](const Array& input) {
    return data_of(input).edge.node != nullptr && data_of(input).edge.node->from_arguments;
  });
  require(by_argument ? start.node != nullptr : depends_on_parameter(start),
          "the output does not depend on any parameter; was it detached, or computed under NoGrad?");
  check_edge(data_of(output));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(data_of(inputs[i]).edge.node != nullptr,
            "inputs[{}], of shape {}, is not a parameter or computed from one; make it with parameter()", i,
            inputs[i].shape());
    if (data_of(inputs[i]).edge.node->blocks_gradient)
      static_cast<void>(data_of(inputs[i]).edge.node->op->saves(0));
  }
  require(!by_argument || active_recorder() == nullptr || !active_recorder()->lost_argument_gradients,
          "an array that depends on an argument was written in place through a detached alias, so "
          "the gradient by that argument would be wrong; write to a copy");
  return start;
}

/// Calls `walk(output, inputs, options)` with the arrays as recorded in the output's graph, if it has one.
template <typename Walk>
auto in_graph_of(const Array& output, std::span<const Array> inputs, const GradOptions& options, Where where,
                 Walk walk) {
  return checked_call("grad", where, [&] {
    const RecordingScope scope(recorder_for({&output, 1}));
    const NoImplicitConversions placed;
    require(recorder_for(inputs).get() == active_recorder(), "an input is symbolic, but the output is not");
    if (Recorder* recorder = active_recorder()) {
      recorder->differentiates = true;
      if (!recorder->executes_immediately) recorder->depend_on(parameter_hooks_switch());
    }
    std::vector<Array> goals;
    std::ranges::transform(inputs, std::back_inserter(goals), checked_operand);
    return walk(
        checked_operand(output), goals,
        {.keep_tape = options.keep_tape || options.differentiable, .differentiable = options.differentiable});
  });
}

std::vector<Array> differentiate(const Array& output, std::span<const Array> inputs,
                                 const GradOptions& options, Where where) {
  const TapeEdge start = checked_start(output, inputs);
  ReverseWalk walk({&start, 1}, inputs, options);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TapeEdge& edge = data_of(inputs[i]).edge;
    if (walk.reaches(edge)) continue;
    require(
        edge.node->op == nullptr,
        "the output was not computed from inputs[{}], of shape {}; was that cut, reshaped or written after "
        "the forward pass? Differentiate by the array that the forward pass read",
        i, inputs[i].shape());
    require(
        !walk.reaches_by_assignment(edge),
        "the output depends on inputs[{}], of shape {}, only through values that were assigned to another "
        "parameter, and writes into a parameter are not differentiated; write to a copy",
        i, inputs[i].shape());
  }
  const NoGrad restores_taping;
  set_taping(options.differentiable);
  const Array seed = ones(output.shape(), {.dtype = output.dtype(), .device = output.device()});
  walk.watch_for_nans(where);
  walk.run({&start, 1}, {&seed, 1});

  std::vector<Array> gradients;
  std::unordered_set<const Versions*> returned;
  for (const Array& input : inputs) {
    Array gradient = walk.gradient_at(data_of(input).edge);
    if (!gradient.defined())
      gradient = zeros(input.shape(), {.dtype = input.dtype(), .device = input.device()});
    // The terms of a sum share one gradient array, but the caller may write into each, so copy it.
    if (!returned.insert(&data_of(gradient).versions()).second) gradient = copy(gradient);
    gradients.push_back(options.differentiable ? gradient : alias_of(gradient));
  }
  walk.report_nans();
  return gradients;
}

}  // namespace

std::vector<Array> pull_back(const ArrayFunction& function, std::span<const Array> operands, Slots wanted,
                             std::span<const Array> seeds) {
  const bool differentiable = is_taping();
  const std::uint64_t oldest = next_tape_sequence();
  const ScopedTaping taped(true);
  // Each wanted operand gets a tape node of its own, since two operands may be one array, or depend on each
  // other.
  std::vector<Array> own(operands.begin(), operands.end());
  std::vector<Array> goals;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (!contains(wanted, i)) continue;
    ArrayData& data = data_of(own[i] = apply(Reshape(own[i].shape()), {own[i]}));
    if (data.edge.node == nullptr || data.edge.node->sequence < oldest)
      data.edge = {std::make_shared<TapeNode>()};
    goals.push_back(own[i]);
  }
  const std::vector<Array> results = function(own);
  std::vector<TapeEdge> starts;
  std::vector<Array> reached;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const TapeEdge edge = data_of(as_recorded(results[i])).edge;
    if (!seeds[i].defined() || edge.node == nullptr || edge.node->sequence < oldest) continue;
    starts.push_back(edge);
    reached.push_back(seeds[i]);
  }
  ReverseWalk walk(starts, goals, {.keep_tape = true, .differentiable = differentiable}, oldest);
  set_taping(differentiable);
  walk.run(starts, reached);
  std::vector<Array> gradients(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (contains(wanted, i)) gradients[i] = walk.gradient_at(data_of(own[i]).edge);
  }
  return gradients;
}

void stream_gradients(const Array& output, const std::vector<Array>& parameters,
                      const std::vector<bool>& sparse, const Array& scale, const GradientSink& sink,
                      Where where) {
  in_graph_of(output, parameters, {}, where,
              [&](const Array& loss, std::span<const Array> goals, const GradOptions& options) {
                const TapeEdge start = checked_start(loss, goals);
                const bool may_overflow = loss.dtype() == DType::float16 || start.node->through_float16;
                ReverseWalk walk({&start, 1}, goals, options, 0, {scale, may_overflow});
                require(walk.reaches_a_goal(), "the loss depends on none of the optimiser's parameters");
                if (Recorder* recorder = active_recorder();
                    recorder != nullptr && !recorder->executes_immediately) {
                  for (const Array& goal : goals) recorder->trained.push_back(data_of(goal).edge);
                }
                const NoGrad constant;
                walk.watch_for_nans(where);
                walk.stream(start, astype(reshape(scale, loss.shape()), loss.dtype()), goals, sparse, sink);
                walk.report_nans();
              });
}

}  // namespace detail

Array parameter(const Array& initial, Where where) {
  return detail::checked_call("parameter", where, [&] {
    detail::require(detail::active_recorder() == nullptr && !initial.is_symbolic(),
                    "a graph cannot make a parameter at every run; make it, or its layer, outside");
    detail::require_floats({initial});
    Array made = broadcast_to(detail::alias_of(initial), initial.shape(), where);
    detail::data_of(made).edge.node = std::make_shared<detail::TapeNode>();
    detail::data_of(made).is_parameter = true;
    return made;
  });
}

Array detach(const Array& x, Where where) {
  if (!x.defined()) throw Error("detach: the Array is undefined", where);
  return detail::alias_of(x);
}

NoGrad::NoGrad() : was_recording_(detail::set_taping(false)) {}
NoGrad::~NoGrad() { detail::set_taping(was_recording_); }

std::vector<Array> grad(const Array& output, const std::vector<Array>& inputs, const GradOptions& options,
                        Where where) {
  return detail::in_graph_of(
      output, inputs, options, where,
      [&](const Array& result, std::span<const Array> goals, const GradOptions& chosen) {
        return detail::differentiate(result, goals, chosen, where);
      });
}

}  // namespace sluice
