// Imports If, Loop and Scan. Their subgraphs are interpreted at each call, so a trace sees one branch, or the
// unrolled loop. A condition must then follow from shapes and constants alone.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/runtime/predictor_hooks.h"
#include "io/file.h"
#include "io/onnx/read/layer.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;
using std::size_t;

/// This attribute counts a node's last inputs, which its subgraphs read from outside.
constexpr const char* kCaptured = "sluice.captured";

/// This attribute marks a node that has an operator such as NonZero in a subgraph, at any depth.
constexpr const char* kSelects = "sluice.selects";

/// Counts the steps of a loop together with those of the loops inside it.
class StepBudget {
 public:
  StepBudget() : is_outermost_(!std::exchange(is_counting, true)) {}
  ~StepBudget() {
    if (!is_outermost_) return;
    is_counting = false;
    spent = 0;
  }
  StepBudget(const StepBudget&) = delete;
  StepBudget& operator=(const StepBudget&) = delete;

  static void spend(int64_t steps) {
    require(steps <= kMostSteps - spent, "it has more than the limit of {} steps", kMostSteps);
    spent += std::max<int64_t>(steps, 0);
  }

 private:
  static inline thread_local constinit bool is_counting = false;
  static inline thread_local constinit int64_t spent = 0;
  bool is_outermost_;
};

/// Moves a subgraph's weights to the outer graph, so that they are loaded once and can be trained. What stays
/// behind are shapes and numbers.
void hoist_weights(Document& graph, const std::string& prefix, Document& outer, UniqueNames& names,
                   const std::set<std::string>& lifted, std::set<std::string>& constants) {
  constexpr std::size_t kMostBytes = 128;
  std::unordered_map<std::string, std::string> renamed;
  for (Tensor& tensor : std::exchange(graph.initializers, {})) {
    const bool is_weight =
        tensor.type == code_of(DType::float32) && !tensor.sizes.empty() && !lifted.contains(tensor.name);
    if (!is_weight && tensor.external.empty() && tensor.bytes.size() <= kMostBytes) {
      graph.initializers.push_back(std::move(tensor));
      continue;
    }
    const std::string& name = renamed[tensor.name] = names.claim(prefix + tensor.name);
    if (lifted.contains(tensor.name)) constants.insert(name);
    tensor.name = name;
    outer.initializers.push_back(std::move(tensor));
  }
  const auto rename = [&](std::string& name) {
    if (renamed.contains(name)) name = renamed[name];
  };
  for (Node& node : graph.nodes) std::ranges::for_each(node.inputs, rename);
  for (ValueInfo& output : graph.outputs) rename(output.name);
}

void add_free_names(const Document& graph, std::set<std::string>& free) {
  std::unordered_set<std::string> own{""};
  for (const Tensor& tensor : graph.initializers) own.insert(tensor.name);
  for (const ValueInfo& input : graph.inputs) own.insert(input.name);
  for (const Node& node : graph.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  const auto read = [&](const std::string& name) {
    if (!own.contains(name)) free.insert(name);
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, read);
  for (const ValueInfo& output : graph.outputs) read(output.name);
}

/// Runs one of a node's subgraphs, any number of times.
class Body {
 public:
  Body(const Call& call, std::string_view attribute)
      : call_(call), graph_(call.get<Subgraph>(attribute, Subgraph())) {
    require(graph_ != nullptr, "it lacks the attribute {}", attribute);
    // A predictor decides on stages when it is made, and the example may take another branch than a later
    // input.
    require(!call.has(kSelects) || PredictorHooks::active() == nullptr || active_recorder() == nullptr,
            "a shape in it depends on values");
    const RecordingScope at_once(nullptr);
    for (const Tensor& tensor : graph_->initializers)
      constants_[tensor.name] = {load_tensor(tensor, {}, cpu()), true};
  }

  Arrays operator()(Arrays inputs) const {
    inputs.insert(inputs.end(), call_.inputs().end() - call_.integer(kCaptured), call_.inputs().end());
    require(inputs.size() == graph_->inputs.size(),
            "its subgraph has another number of inputs than it is given");
    Values values = constants_;
    for (size_t i = 0; i < inputs.size(); ++i) values[graph_->inputs[i].name] = given(inputs[i]);
    for (const Node& node : graph_->nodes) with_error_context(name_of(node), [&] { run(node, values); });
    const RecordingScope at_once(nullptr);
    Arrays outputs;
    for (const ValueInfo& output : graph_->outputs)
      outputs.push_back(to_device(values.at(output.name).array, call_.device()));
    return outputs;
  }

 private:
  /// As in `find_host_nodes`, what follows from shapes and constants is computed on the host, outside any
  /// trace.
  struct Value {
    Array array;
    bool is_on_host = false;
  };
  using Values = std::unordered_map<std::string, Value>;

  static Value given(const Array& x) {
    require(x.defined(), "an input of its subgraph is left out");
    if (x.is_symbolic() || is_floating(x.dtype()) || x.size() > 2 * Shape::kMaxRank) return {x};
    const RecordingScope at_once(nullptr);
    return {to_device(x, cpu()), true};
  }

  void run(const Node& node, Values& values) const {
    Layer layer{node, call_.opset(), find_operator(node.op), true};
    LayerCall call{{}, call_.training(), call_.device()};
    for (const std::string& name : node.inputs) {
      const Value input = name.empty() ? Value{{}, true} : values.at(name);
      if (input.is_on_host && !name.empty() && !contains(layer.op->reads, call.inputs.size()))
        layer.uploads.push_back(call.inputs.size());
      layer.on_host = layer.on_host && input.is_on_host;
      call.inputs.push_back(input.array);
    }
    layer.on_host = (layer.on_host && !is_random(node)) || reads_only_a_shape(node);
    layer.numbers.resize(node.inputs.size());
    const Arrays results = layer(call);
    require(results.size() >= node.outputs.size(), "it has {} outputs, but {} are read", results.size(),
            node.outputs.size());
    for (size_t i = 0; i < node.outputs.size(); ++i) values[node.outputs[i]] = {results[i], layer.on_host};
  }

  const Call& call_;
  Subgraph graph_;
  Values constants_;
};

/// Returns the node's own inputs from `first` on.
Arrays own_inputs(const Call& x, int64_t first) {
  const int64_t end = std::ssize(x.inputs()) - x.integer(kCaptured);
  require(first <= end, "it lacks input {}", end);
  return {x.inputs().begin() + first, x.inputs().begin() + end};
}

bool is_true(const Array& condition) {
  require(!condition.is_symbolic(),
          "its condition is computed from values and not only from shapes, so it can only run eagerly");
  const RecordingScope at_once(nullptr);
  return condition.item<bool>();
}

/// Splits a step's results into the state, and one more row of each output.
void take_step(std::span<const Array> results, Arrays& state, std::vector<Arrays>& rows) {
  require(results.size() >= state.size(), "its body returns too few values");
  std::copy_n(results.begin(), state.size(), state.begin());
  rows.resize(results.size() - state.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(results[state.size() + i]);
}

Arrays loop(const Call& x) {
  const StepBudget budget;
  const Body body(x, "body");
  const int64_t steps = x.has_input(0) ? x.integer_input(0) : INT64_MAX;
  if (!x.has_input(1)) StepBudget::spend(steps);
  Arrays state = own_inputs(x, 2);
  std::vector<Arrays> rows;
  bool goes_on = !x.has_input(1) || is_true(x[1]);
  for (int64_t step = 0; step < steps && goes_on; ++step) {
    if (x.has_input(1)) StepBudget::spend(1);
    Arrays inputs = state;
    {
      const RecordingScope at_once(nullptr);
      inputs.insert(inputs.begin(),
                    {array(std::span(&step, 1), {}, cpu()), ones({}, {DType::boolean, cpu()})});
    }
    const Arrays results = body(std::move(inputs));
    require(!results.empty(), "its body returns no condition");
    take_step(std::span(results).subspan(1), state, rows);
    goes_on = !x.has_input(1) || is_true(results[0]);
  }
  for (const Arrays& each : rows) state.push_back(stack(each));
  require(state.size() >= x.outputs(), "it takes no step, so the shapes of its outputs are unknown");
  return state;
}

Arrays scan(const Call& x) {
  const StepBudget budget;
  const Body body(x, "body");
  Arrays state = own_inputs(x, 0);
  const int scanned = x.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(state), "it scans {} of its {} inputs", scanned, state.size());
  const auto setting = [&](const char* name, size_t index) {
    const auto list = x.get<Integers>(name, Integers());
    return index < list.size() ? narrowed(list[index]) : 0;
  };
  std::vector<Arrays> sequences;
  for (const Array& sequence : std::span(state).last(scanned)) {
    const size_t index = sequences.size();
    const int64_t steps = sequence.shape()[checked_axis(sequence.shape(), setting("scan_input_axes", index))];
    if (index == 0) StepBudget::spend(steps);
    require(steps > 0 && (index == 0 || steps == std::ssize(sequences[0])),
            "its sequences are empty, or differ in length");
    sequences.push_back(unstack(sequence, setting("scan_input_axes", index)));
    if (setting("scan_input_directions", index) != 0) std::ranges::reverse(sequences.back());
  }
  state.resize(state.size() - scanned);
  std::vector<Arrays> rows;
  for (size_t step = 0; step < sequences[0].size(); ++step) {
    Arrays inputs = state;
    for (const Arrays& sequence : sequences) inputs.push_back(sequence[step]);
    take_step(body(std::move(inputs)), state, rows);
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) std::ranges::reverse(rows[i]);
    state.push_back(stack(rows[i], setting("scan_output_axes", i)));
  }
  return state;
}

}  // namespace

void close_subgraphs(Document& document, std::set<std::string>& constants) {
  UniqueNames names = names_in(document);
  for (Node& node : document.nodes) {
    std::vector<Subgraph> graphs;
    std::set<std::string> free;
    bool selects = false;
    for (const auto& [name, attribute] : node.attributes) {
      if (!std::holds_alternative<Subgraph>(attribute)) continue;
      Document& graph = *graphs.emplace_back(std::get<Subgraph>(attribute));
      graph.opset = document.opset;
      std::set<std::string> lifted = expand_contrib_operators(graph);
      lifted.merge(lift_constants(graph));
      close_subgraphs(graph, lifted);
      hoist_weights(graph, fmt::format("{}/{}/", name_of(node), name), document, names, lifted, constants);
      selects = selects || std::ranges::any_of(graph.nodes, [](const Node& each) {
                  return each.attributes.contains(kSelects) || each.op == "NonZero" ||
                         each.op == "Compress" || each.op == "Unique" || each.op == "NonMaxSuppression";
                });
      add_free_names(graph, free);
    }
    node.attributes.erase(kCaptured);
    if (graphs.empty()) continue;
    node.attributes[kCaptured] = std::ssize(free);
    if (selects) node.attributes[kSelects] = 1;
    node.inputs.insert(node.inputs.end(), free.begin(), free.end());
    for (const Subgraph& graph : graphs) {
      for (const std::string& name : free) graph->inputs.push_back({name});
      with_error_context(fmt::format("node {:?} ({})", name_of(node), node.op), [&] { validate(*graph); });
    }
  }
}

void add_control_flow(Operators& table) {
  const auto branch = [](const Call& x) {
    return Body(x, is_true(x[0]) ? "then_branch" : "else_branch")({});
  };
  const auto check_scan = [](const NodeView& node) {
    require(node.opset() >= 9, "it has the batch axis of opset 8");
  };
  table["If"] = {.run = branch, .reads = slots(0), .outputs = kAnyCount, .creates = true};
  table["Loop"] = {.run = loop, .inputs = 0, .reads = slots(0, 1), .outputs = kAnyCount, .creates = true};
  table["Scan"] = {.run = scan, .outputs = kAnyCount, .check = check_scan, .creates = true};
}

}  // namespace sluice::detail::onnx
