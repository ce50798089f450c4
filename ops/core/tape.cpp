#include "ops/core/tape.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>
#include <utility>

#include "ops/core/apply.h"
#include "ops/core/primitives.h"
#include "ops/core/recorder.h"
#include "ops/core/view.h"

namespace sluice::detail {
namespace {

thread_local bool taping = true;
constinit std::atomic<std::uint64_t> next_sequence{0};

SavedValue save(const Array& array) {
  SavedValue saved{.array = alias_of(array), .version = data_of(array).versions().current};
  data_of(saved.array).is_saved = true;
  return saved;
}

Slots inputs_with_edges(const TapeNode& node) {
  Slots found = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) found |= node.inputs[i].node != nullptr ? slots(i) : 0;
  return found;
}

bool is_target(std::span<const Array> targets, std::size_t output) {
  return output < targets.size() && targets[output].defined();
}

/// Returns whether a gradient may flow from any output. None flows from a parameter written in place.
bool has_differentiable_output(const Traits& traits, std::span<const Array> targets) {
  Slots outputs = traits.differentiable_outputs;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (is_target(targets, i) && data_of(targets[i]).is_parameter) outputs &= ~slots(i);
  }
  return outputs != 0;
}

/// Lets `grad` tell that a parameter was assigned values that came from one of its inputs.
void note_assignment(std::span<const Array> inputs, const ArrayData& target) {
  if (target.edge.node == nullptr || target.edge.node->op != nullptr) return;
  std::vector<std::uint64_t>& sources = target.edge.node->assigned_from;
  if (!sources.empty()) sources.clear();
  for (const Array& input : inputs) {
    for (const TapeNode* leaf : leaves_behind(data_of(input).edge)) {
      if (leaf != target.edge.node.get()) sources.push_back(leaf->sequence);
    }
  }
}

/// Returns the node that refuses gradients, if the inputs depend on exactly one such node and nothing else.
/// The result reuses that node, so summing the losses that a compiled step returns does not grow the tape.
std::shared_ptr<TapeNode> common_barrier(std::span<const Array> inputs, Slots wanted) {
  const TapeEdge* common = nullptr;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TapeEdge& edge = data_of(inputs[i]).edge;
    if (!contains(wanted, i) || edge.node == nullptr) continue;
    if (!edge.node->blocks_gradient || (common != nullptr && common->node != edge.node)) return nullptr;
    common = &edge;
  }
  return common == nullptr ? nullptr : common->node;
}

}  // namespace

TapeNode::TapeNode() : sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)) {}

TapeNode::~TapeNode() {
  // The outermost destructor on a thread frees what the inner ones leave for it.
  thread_local RecycledVector<TapeEdge>* orphans = nullptr;
  if (orphans != nullptr) {
    std::ranges::move(inputs, std::back_inserter(*orphans));
    return;
  }
  orphans = &inputs;
  while (!inputs.empty()) {
    const TapeEdge edge = std::move(inputs.back());
    inputs.pop_back();
  }
  orphans = nullptr;
}

std::uint64_t next_tape_sequence() { return next_sequence.load(std::memory_order_relaxed); }

std::vector<const TapeNode*> leaves_behind(const TapeEdge& edge) {
  std::vector<const TapeNode*> leaves;
  if (!depends_on_parameter(edge)) return leaves;
  std::vector<const TapeNode*> pending{edge.node.get()};
  std::unordered_set<const TapeNode*> seen;
  while (!pending.empty()) {
    const TapeNode* node = pending.back();
    pending.pop_back();
    if (node->op == nullptr) leaves.push_back(node);
    for (const TapeEdge& input : node->inputs) {
      if (depends_on_parameter(input) && seen.insert(input.node.get()).second)
        pending.push_back(input.node.get());
    }
  }
  return leaves;
}

bool is_taping() { return taping; }
bool set_taping(bool on) { return std::exchange(taping, on); }

bool carries_gradient(const Array& array) {
  return taping && data_of(as_recorded(array)).edge.node != nullptr;
}

void check_edge(const ArrayData& data) {
  if (data.is_parameter || data.edge.node == nullptr) return;
  const Versions& versions = data.versions();
  const bool is_stale = versions.differentiated > data.edge_version;
  if (is_stale && depends_on_parameter(data.edge)) {
    throw Error(
        "the array " + to_string(data.type.shape) +
        " was written in place by a compiled graph or through a detached alias, so its gradient would be "
        "wrong; write to a copy");
  }
  if (Recorder* recorder = active_recorder();
      recorder != nullptr && (is_stale || versions.from_arguments > data.edge_version))
    recorder->lost_argument_gradients = true;
}

void check_parameter_update(const Array& written, const Array& operand) {
  if (!taping || !written.defined() || !operand.defined()) return;
  const Array& target = root_of(written);
  if (!data_of(target).is_parameter) return;
  const std::vector<const TapeNode*> sources = leaves_behind(data_of(as_recorded(operand)).edge);
  if (sources.empty()) return;
  const std::vector<const TapeNode*> own = leaves_behind(data_of(target).edge);
  const auto is_other_parameter = [&](const TapeNode* leaf) {
    return std::ranges::find(own, leaf) == own.end() && !leaf->is_graph_input;
  };
  if (std::ranges::none_of(sources, is_other_parameter)) return;
  throw Error("the target " + to_string(target.shape()) +
              " is a parameter, so the write would overwrite it and drop the gradient of the operand, which "
              "depends on another; write `a = a + b`, or update the parameter under NoGrad");
}

std::shared_ptr<TapeNode> begin_taping(const OpPtr& op, const Traits& traits, std::span<const Array> inputs,
                                       std::span<const Array> targets, Where where) {
  if (!taping) return nullptr;
  if (!has_differentiable_output(traits, targets)) {
    if (is_target(targets, 0) && traits.differentiable_inputs != 0)
      note_assignment(inputs, data_of(targets[0]));
    return nullptr;
  }
  Slots wanted = 0;
  bool from_parameters = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!contains(traits.differentiable_inputs, i)) continue;
    const ArrayData& input = data_of(inputs[i]);
    check_edge(input);
    if (input.edge.node != nullptr) wanted |= slots(i);
    from_parameters |= depends_on_parameter(input.edge);
  }
  if (wanted == 0) return nullptr;
  if (std::shared_ptr<TapeNode> refusal = common_barrier(inputs, wanted)) return refusal;

  auto node = make_recycled<TapeNode>();
  node->op = op;
  node->where = where;
  node->from_arguments = !from_parameters;
  node->inputs.reserve(inputs.size());
  node->input_types.reserve(inputs.size());
  const Slots saved = op->saves(wanted).inputs;
  if (saved != 0) node->saved_inputs.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ArrayData& input = data_of(inputs[i]);
    node->inputs.push_back(contains(wanted, i) ? input.edge : TapeEdge{});
    node->input_types.push_back(input.type);
    node->through_float16 |= depends_on_parameter(node->inputs.back()) &&
                             (input.type.dtype == DType::float16 || input.edge.node->through_float16);
    if (!contains(saved, i)) continue;
    const bool overwritten = std::ranges::any_of(targets, [&](const Array& target) {
      return target.defined() && data_of(target).shares_data_with(input);
    });
    node->saved_inputs[i] =
        save(overwritten ? apply(Copy(input.type.shape, input.type.layout), {alias_of(inputs[i])}, where)
                         : inputs[i]);
  }
  return node;
}

void finish_taping(const Op& op, const Traits& traits, const std::shared_ptr<TapeNode>& node,
                   std::span<const Array> outputs, std::span<const Array> targets) {
  if (!taping || (node == nullptr && targets.empty())) return;
  const bool refuses = node != nullptr && node->blocks_gradient;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    ArrayData& output = data_of(outputs[i]);
    const bool written = is_target(targets, i);
    if (!contains(traits.differentiable_outputs, i) || (written && output.is_parameter)) continue;
    if (node == nullptr && output.edge.node == nullptr) continue;
    const bool had_gradient = depends_on_parameter(output.edge);
    output.edge = {.node = node, .output = refuses ? 0 : static_cast<std::uint32_t>(i)};
    Versions& versions = output.versions();
    const bool is_eager_too = !written || had_gradient || depends_on_parameter(output.edge);
    output.edge_version = versions.current;
    if (written) (is_eager_too ? versions.differentiated : versions.from_arguments) = versions.current.load();
  }
  if (node == nullptr || refuses) return;

  node->output_count = outputs.size();
  const Slots saved = op.saves(inputs_with_edges(*node)).outputs;
  if (saved != 0) node->saved_outputs.resize(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (contains(saved, i)) node->saved_outputs[i] = save(outputs[i]);
  }
}

}  // namespace sluice::detail
