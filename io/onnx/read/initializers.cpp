// Gives each constant and each weight of a graph an initialiser of its own.
#include <algorithm>
#include <unordered_map>

#include "io/model/graph.h"
#include "io/onnx/read/stages.h"
#include "ops/core/checks.h"

namespace sluice::detail::onnx {
namespace {

template <typename T>
Tensor tensor_of(std::span<const T> values, const Integers& sizes) {
  return {.type = code_of(dtype_of<T>),
          .sizes = sizes,
          .bytes = {reinterpret_cast<const char*>(values.data()), values.size_bytes()}};
}

std::optional<Tensor> take_constant(Attribute& value) {
  if (auto* tensor = std::get_if<Tensor>(&value)) return std::move(*tensor);
  if (const auto* number = std::get_if<float>(&value)) return tensor_of<float>({number, 1}, {});
  if (const auto* number = std::get_if<std::int64_t>(&value)) return tensor_of<std::int64_t>({number, 1}, {});
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    return tensor_of<float>(*list, {std::ssize(*list)});
  if (const auto* list = std::get_if<Integers>(&value))
    return tensor_of<std::int64_t>(*list, {std::ssize(*list)});
  return std::nullopt;
}

}  // namespace

UniqueNames names_in(const Document& document) {
  UniqueNames names;
  for (const Tensor& tensor : document.initializers) names.claim(tensor.name);
  for (const ValueInfo& input : document.inputs) names.claim(input.name);
  for (const Node& node : document.nodes) {
    for (const std::string& output : node.outputs) names.claim(output);
  }
  return names;
}

std::set<std::string> lift_constants(Document& document) {
  UniqueNames names = names_in(document);
  std::set<std::string> lifted;
  std::vector<Node> rest;
  for (Node& node : document.nodes) {
    const bool is_constant = node.op == "Constant";
    if (!is_constant && (node.op != "ConstantOfShape" || node.attributes.empty())) {
      rest.push_back(std::move(node));
      continue;
    }
    std::optional<Tensor> tensor =
        node.attributes.size() == 1 ? take_constant(node.attributes.begin()->second) : std::nullopt;
    require(tensor.has_value() && node.outputs.size() == 1, "node {:?} ({}) has no numbers for its value",
            name_of(node), node.op);
    tensor->name = is_constant ? node.outputs[0] : names.claim(node.outputs[0] + "/value");
    lifted.insert(tensor->name);
    if (!is_constant) {
      node.inputs.resize(1);
      node.inputs.push_back(tensor->name);
      rest.push_back(std::move(node));
    }
    document.initializers.push_back(std::move(*tensor));
  }
  document.nodes = std::move(rest);
  return lifted;
}

void separate_weights(Document& document, std::set<std::string>& constants) {
  UniqueNames names = names_in(document);
  std::unordered_map<std::string, std::size_t> places;
  for (const Tensor& tensor : document.initializers) places.emplace(tensor.name, places.size());
  std::uint64_t bytes = 0;
  for (const Tensor& tensor : document.initializers) bytes += tensor.bytes.size();
  const std::uint64_t limit = most_copied(bytes);
  const auto duplicate = [&](const std::string& original, const std::string& name) {
    bytes += document.initializers[places.at(original)].bytes.size();
    require(bytes <= limit,
            "tensor {:?} has so many other names that the copies would pass the limit of {} bytes", original,
            limit);
    Tensor twin = document.initializers[places.at(original)];
    twin.name = name;
    if (constants.contains(original)) constants.insert(name);
    places.emplace(name, places.size());
    document.initializers.push_back(std::move(twin));
  };
  // PyTorch's TorchScript exporter leaves an Identity under each merged name. Its other exporter keeps only
  // one name, which breaks batch norm's running statistics, as training writes into them.
  std::vector<Node> rest;
  std::unordered_map<std::string, int> uses;
  for (Node& node : document.nodes) {
    if (node.op == "Identity" && places.contains(node.inputs[0]) && !node.outputs[0].empty()) {
      duplicate(node.inputs[0], node.outputs[0]);
      continue;
    }
    for (const std::string& input : node.inputs) ++uses[input];
    rest.push_back(std::move(node));
  }
  document.nodes = std::move(rest);
  for (Node& node : document.nodes) {
    if (node.op != "BatchNormalization") continue;
    for (std::string& statistic : std::span(node.inputs).subspan(3, 2)) {
      if (!places.contains(statistic) || uses[statistic]-- == 1) continue;
      const std::string original = std::exchange(statistic, names.claim(statistic));
      duplicate(original, statistic);
    }
  }
}

}  // namespace sluice::detail::onnx
