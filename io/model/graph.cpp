#include "io/model/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "ops/core/checks.h"

namespace sluice::detail {

const ModelNode::Option& ModelNode::option(std::string_view key) const {
  const auto found = options.find(key);
  require(found != options.end(), "it has no option {}", key);
  return found->second;
}

double ModelNode::number(std::string_view option) const {
  const std::optional<double> value = this->option(option).number;
  require(value.has_value(), "its {} depends on a free axis", option);
  return *value;
}

std::int64_t ModelNode::integer(std::string_view option) const {
  return static_cast<std::int64_t>(number(option));
}

std::vector<std::int64_t> ModelNode::list(std::string_view option) const {
  std::vector<std::int64_t> values;
  for (const Size& size : this->option(option).sizes) {
    require(size.is_fixed(), "its {} depends on a free axis", option);
    values.push_back(size.example);
  }
  return values;
}

std::vector<int> ModelGraph::uses() const {
  std::vector<int> counts(values.size());
  for (const ModelNode& node : nodes) {
    for (const ValueIndex input : node.inputs) {
      if (input != kNoValue) ++counts[input];
    }
  }
  for (const ValueIndex output : outputs) ++counts[output];
  return counts;
}

ValueIndex ModelGraph::add(ModelValue value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

std::vector<bool> ModelGraph::eliminate_dead_nodes() {
  std::vector<bool> needed(values.size());
  for (const ValueIndex value : outputs) needed[value] = true;
  std::vector<ModelNode> live;
  // In a backward walk, the first use that is found is the value's last use.
  for (ModelNode& node : std::views::reverse(nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ValueIndex value) { return needed[value]; })) continue;
    node.last_uses.clear();
    for (const std::vector<ValueIndex>* list : {&node.outputs, &node.inputs}) {
      for (const ValueIndex value : *list) {
        if (value == kNoValue || needed[value]) continue;
        needed[value] = true;
        node.last_uses.push_back(value);
      }
    }
    live.push_back(std::move(node));
  }
  std::ranges::reverse(live);
  nodes = std::move(live);
  for (ValueIndex value = 0; value < values.size(); ++value) {
    if (!needed[value]) values[value].array = {};
  }
  return needed;
}

std::string UniqueNames::claim(const std::string& wanted) {
  std::string name = wanted;
  while (!last_suffixes_.try_emplace(name, 1).second)
    name = fmt::format("{}_{}", wanted, ++last_suffixes_[wanted]);
  return name;
}

void UnsupportedNodes::add(const std::string& op, const std::string& node, const std::string& reason) {
  nodes_[reason.empty() ? op : fmt::format("{}, as {}", op, reason)].push_back(node);
}

void UnsupportedNodes::add(const ModelGraph& network, const ModelNode& node, const std::string& reason) {
  add(node.op, network[node.outputs[0]].name, reason);
}

void UnsupportedNodes::throw_if_any(std::string_view format) const {
  require(empty(), "{} cannot express {}", format, text());
}

std::string UnsupportedNodes::text() const {
  constexpr std::size_t kMostShown = 3;
  std::vector<std::string> parts;
  for (const auto& [what, names] : nodes_) {
    const std::size_t shown = std::min(names.size(), kMostShown);
    parts.push_back(
        fmt::format("{} (at {:?}{})", what, fmt::join(std::span(names).first(shown), ", "),
                    shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : ""));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace sluice::detail
