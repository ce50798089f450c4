#include "graph/autograd/result_edges.h"

#include <algorithm>
#include <unordered_set>

#include "ops/core/checks.h"
#include "ops/core/tape.h"

namespace sluice::detail {
namespace {

struct GradientBarrier final : Op {
  explicit GradientBarrier(std::string text) : message(std::move(text)) {}
  [[nodiscard]] std::string_view name() const override { return "compiled function"; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> /*inputs*/) const override {
    return {};
  }
  /// The backward pass calls this before it queues any work, and only if it needs this node's gradient.
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { throw Error(message); }

  std::string message;
};

}  // namespace

TapeEdge barrier_edge(std::vector<TapeEdge> inputs, std::string message) {
  auto node = std::make_shared<TapeNode>();
  node->op = std::make_shared<GradientBarrier>(std::move(message));
  node->inputs.assign(std::make_move_iterator(inputs.begin()), std::make_move_iterator(inputs.end()));
  node->blocks_gradient = true;
  return {.node = std::move(node)};
}

ResultEdges::ResultEdges(const Trace& trace, std::span<const Array> results, Where where)
    : where_(where), trained_(trace.trained) {
  std::vector<TapeEdge> pending;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (data_of(results[i]).edge.node == nullptr) continue;
    taped_results_.push_back(i);
    pending.push_back(data_of(results[i]).edge);
  }
  const std::vector<TapeEdge>& leaves = trace.argument_leaves();
  std::vector<TapeEdge> parameters;
  std::unordered_set<const TapeNode*> seen;
  while (!pending.empty()) {
    const TapeEdge edge = std::move(pending.back());
    pending.pop_back();
    if (edge.node == nullptr || !seen.insert(edge.node.get()).second) continue;
    std::ranges::copy(edge.node->inputs, std::back_inserter(pending));
    if (edge.node->op != nullptr) continue;
    if (const auto argument = std::ranges::find(leaves, edge); argument != leaves.end()) {
      arguments_.push_back(argument - leaves.begin());
    } else {
      parameters.push_back(edge);
    }
  }
  if (!parameters.empty()) parameters_ = refusal(std::move(parameters));
}

void ResultEdges::check(std::span<const Array> arguments) const {
  if (trained_.empty() || !is_taping()) return;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    for (const TapeNode* leaf : leaves_behind(data_of(as_recorded(arguments[i])).edge)) {
      require(std::ranges::none_of(trained_, [&](const TapeEdge& each) { return each.node.get() == leaf; }),
              "input {} was computed from a parameter that the graph trains, but its gradient cannot leave a "
              "graph that is traced once; compute the input inside, or detach it",
              i + 1);
    }
  }
}

void ResultEdges::attach(std::span<const Array> arguments, std::span<const Array> results) const {
  if (!is_taping()) return;
  std::vector<TapeEdge> inputs;
  for (const std::size_t index : arguments_) {
    if (const TapeEdge edge = data_of(as_recorded(arguments[index])).edge; edge.node != nullptr)
      inputs.push_back(edge);
  }
  TapeEdge edge = parameters_;
  if (!inputs.empty()) {
    inputs.push_back(parameters_);
    edge = refusal(std::move(inputs));
  }
  for (const std::size_t index : taped_results_) data_of(results[index]).edge = edge;
}

TapeEdge ResultEdges::refusal(std::vector<TapeEdge> inputs) const {
  return barrier_edge(std::move(inputs),
                      fmt::format("no gradient passes through the graph from {}:{}, which is traced once; "
                                  "call grad or minimize inside it, or detach its result",
                                  where_.file_name(), where_.line()));
}

}  // namespace sluice::detail
