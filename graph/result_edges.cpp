#include "graph/result_edges.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ops/core/tape.h"

namespace sluice::detail {
namespace {

struct CompiledCall final : Op {
  explicit CompiledCall(Where called_at) : where(called_at) {}
  [[nodiscard]] std::string_view name() const override { return "compiled function"; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> /*inputs*/) const override {
    return {};
  }

  /// This is asked before any work is queued, and only if a gradient is wanted of it.
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override {
    throw Error(
        fmt::format("no gradient passes through the compiled function called at {}:{}; compile the "
                    "whole step, with grad or minimize inside, or detach its result",
                    where.file_name(), where.line()));
  }

  Where where;
};

}  // namespace

ResultEdges::ResultEdges(std::span<const Array> arguments, std::span<const Array> results) {
  std::vector<TapeEdge> pending;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (data_of(results[i]).edge.node == nullptr) continue;
    taped_results_.push_back(i);
    pending.push_back(data_of(results[i]).edge);
  }
  std::unordered_set<const TapeNode*> seen;
  while (!pending.empty()) {
    const TapeEdge edge = std::move(pending.back());
    pending.pop_back();
    if (edge.node == nullptr || !seen.insert(edge.node.get()).second) continue;
    std::ranges::copy(edge.node->inputs, std::back_inserter(pending));
    if (edge.node->op != nullptr) continue;
    const auto argument =
        std::ranges::find(arguments, edge.node, [](const Array& each) { return data_of(each).edge.node; });
    if (argument == arguments.end()) {
      parameters_.push_back(edge);
    } else {
      arguments_.push_back(argument - arguments.begin());
    }
  }
}

void ResultEdges::attach(std::span<const Array> arguments, std::span<const Array> results,
                         Where where) const {
  std::vector<TapeEdge> inputs = parameters_;
  for (const std::size_t index : arguments_) {
    if (const TapeEdge& edge = data_of(arguments[index]).edge; edge.node != nullptr) inputs.push_back(edge);
  }
  if (inputs.empty()) return;
  const auto node = std::make_shared<TapeNode>();
  node->op = std::make_shared<CompiledCall>(where);
  node->where = where;
  node->inputs = std::move(inputs);
  for (const std::size_t index : taped_results_) data_of(results[index]).edge = {.node = node};
}

}  // namespace sluice::detail
