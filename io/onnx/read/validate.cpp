#include <unordered_map>
#include <unordered_set>

#include "io/model/graph.h"
#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"

namespace sluice::detail::onnx {
namespace {

/// Older opsets use different broadcasting rules.
constexpr std::int64_t kOldestOpset = 7;

void check_operators(Document& document) {
  std::unordered_set<std::string> read;
  for (const Node& node : document.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  for (const ValueInfo& output : document.outputs) read.insert(output.name);
  read.erase("");
  UnsupportedNodes refusals;
  for (Node& node : document.nodes) {
    const Operator* op = find_operator(node.op);
    if (op == nullptr) {
      refusals.add(node.op, name_of(node));
      continue;
    }
    try {
      const NodeView view(node, document.opset);
      if (op->check) op->check(view);
      for (std::size_t i = 0; i < op->inputs; ++i) require(view.has_input(i), "it lacks input {}", i);
      while (node.outputs.size() > op->outputs && !read.contains(node.outputs.back()))
        node.outputs.pop_back();
      require(!node.outputs.empty(), "it has no output");
      require(node.outputs.size() <= op->outputs, "its output {} is used", node.outputs.size() - 1);
    } catch (const Error& error) {
      refusals.add(node.op, name_of(node), error.what());
    }
  }
  if (!refusals.empty()) throw Error("Sluice cannot run " + refusals.text());
}

/// ONNX asks for the nodes in order, but ONNX Runtime's float16 converter appends its casts. Sorted nodes
/// keep their order, and those of a cycle are left for `check_order` to report.
void sort_nodes(Document& document) {
  std::unordered_map<std::string, std::size_t> makers;
  for (std::size_t i = 0; i < document.nodes.size(); ++i) {
    for (const std::string& output : document.nodes[i].outputs) makers.emplace(output, i);
  }
  makers.erase("");
  std::vector<Node> sorted;
  std::vector<bool> is_seen(document.nodes.size());
  // Each entry holds a node, and how many of its inputs have been visited.
  std::vector<std::pair<std::size_t, std::size_t>> path;
  const auto visit = [&](std::size_t index) {
    if (!is_seen[index]) path.emplace_back(index, 0);
    is_seen[index] = true;
  };
  for (std::size_t first = 0; first < is_seen.size(); ++first) {
    for (visit(first); !path.empty();) {
      Node& node = document.nodes[path.back().first];
      if (path.back().second == node.inputs.size()) {
        sorted.push_back(std::move(node));
        path.pop_back();
      } else if (const auto maker = makers.find(node.inputs[path.back().second++]); maker != makers.end()) {
        visit(maker->second);
      }
    }
  }
  document.nodes = std::move(sorted);
}

void check_order(const Document& document) {
  std::unordered_set<std::string> written;
  for (const Tensor& tensor : document.initializers)
    require(written.insert(tensor.name).second, "two tensors are called {:?}", tensor.name);
  for (const ValueInfo& input : document.inputs) written.insert(input.name);
  for (const Node& node : document.nodes) {
    for (const std::string& input : node.inputs)
      require(input.empty() || written.contains(input), "node {:?} reads {:?}, which nothing before it gives",
              name_of(node), input);
    for (const std::string& output : node.outputs)
      require(output.empty() || written.insert(output).second, "node {:?} gives {:?}, which exists already",
              name_of(node), output);
  }
  for (const ValueInfo& output : document.outputs)
    require(!output.name.empty() && written.contains(output.name), "nothing gives the output {:?}",
            output.name);
}

}  // namespace

std::string name_of(const Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

void validate(Document& document) {
  // A file that uses only other domains' operators need not name an ONNX opset.
  if (document.opset == 0 || document.opset >= kOldestOpset) check_operators(document);
  require(document.opset != 0, "opset_import: it is missing, as if the file were cut off after the graph");
  require(document.opset >= kOldestOpset, "opset_import: operator set {} is older than {}", document.opset,
          kOldestOpset);
  sort_nodes(document);
  check_order(document);
}

}  // namespace sluice::detail::onnx
