// Sluice's operators take shapes as numbers, whereas ONNX's take them as tensors that other nodes compute.
// Those nodes run eagerly on the CPU, so a trace sees only their results, and each batch size gets its own
// plan.
#include <algorithm>
#include <unordered_set>

#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

using NameSet = std::unordered_set<std::string>;

bool has_all(const NameSet& names, const std::vector<std::string>& inputs) {
  return std::ranges::all_of(inputs,
                             [&](const std::string& name) { return name.empty() || names.contains(name); });
}

}  // namespace

std::vector<bool> find_host_nodes(const Document& document, const std::set<std::string>& weights) {
  NameSet known;  // computable without the values of the model's inputs
  NameSet small;  // known, and no longer than a few shapes
  for (const Tensor& tensor : document.initializers) {
    if (weights.contains(tensor.name)) continue;
    known.insert(tensor.name);
    if (tensor.sizes.empty() || (tensor.sizes.size() == 1 && tensor.sizes[0] <= 2 * Shape::kMaxRank))
      small.insert(tensor.name);
  }
  std::vector<bool> could;
  std::vector<bool> on_host;
  for (const Node& node : document.nodes) {
    could.push_back(reads_only_a_shape(node) || (has_all(known, node.inputs) && !is_random(node)));
    on_host.push_back(reads_only_a_shape(node) ||
                      (has_all(small, node.inputs) && !find_operator(node.op)->creates));
    if (could.back()) known.insert(node.outputs.begin(), node.outputs.end());
    if (on_host.back()) small.insert(node.outputs.begin(), node.outputs.end());
  }
  // The remaining nodes run on the host only if some operator needs their results as numbers.
  NameSet wanted;
  for (std::size_t i = document.nodes.size(); i-- > 0;) {
    const Node& node = document.nodes[i];
    if (could[i] &&
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return wanted.contains(name); }))
      on_host[i] = true;
    for (std::size_t input = 0; input < node.inputs.size() && !reads_only_a_shape(node); ++input) {
      if (node.inputs[input].empty()) continue;
      if (on_host[i] || contains(find_operator(node.op)->reads, input)) wanted.insert(node.inputs[input]);
    }
  }
  return on_host;
}

}  // namespace sluice::detail::onnx
