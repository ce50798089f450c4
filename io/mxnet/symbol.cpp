#include "io/mxnet/symbol.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/file.h"
#include "ops/core/checks.h"

namespace sluice::detail::mxnet {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kMostBytes = std::uint64_t{128} << 20;
constexpr int kMostNesting = 64;
/// Versions are major·10000 + minor·100 + patch.
constexpr std::int64_t kUnstampedVersion = 800;
constexpr std::int64_t kWrittenVersion = 10901;

void check_nesting(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string && letter == '\\') ++at;
    if (in_string) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
    require(depth <= kMostNesting, "at byte {}, it nests deeper than the limit of {}", at, kMostNesting);
  }
}

Json parse(const std::string& text) {
  check_nesting(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    // The parser's message begins with its own error code, and ends by quoting bytes that may be anything.
    std::string_view cause = error.what();
    cause = cause.substr(cause.find("] ") + 2);
    throw Error(fmt::format("it is cut off or damaged: {:.200}", cause.substr(0, cause.find("; last read"))));
  }
}

const Json& member(const Json& object, const char* key, Json::value_t type) {
  require(object.contains(key), "it has no {:?}", key);
  const Json& value = object[key];
  require(value.type() == type, "its {:?} must be a JSON {}, but is a JSON {}", key, Json(type).type_name(),
          value.type_name());
  return value;
}

/// Reads a graph-level attribute, which is written like ["int", 10901].
std::int64_t stamp(const Json& root, const char* key, std::int64_t otherwise) {
  if (!root.contains("attrs") || !root["attrs"].contains(key)) return otherwise;
  const Json& pair = root["attrs"][key];
  require(pair.is_array() && pair.size() == 2 && pair[1].is_number_integer(),
          R"(its {:?} must be a pair such as ["int", 1])", key);
  return pair[1].get<std::int64_t>();
}

/// Parses a list of entries. `places` maps the file's node indices to indices in the symbol.
std::vector<Entry> entries_of(const Json& list, const std::vector<std::size_t>& places, std::size_t count) {
  std::vector<Entry> entries;
  for (const Json& entry : list) {
    require(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                entry[1].is_number_unsigned(),
            "entry {} must be a node's number and an output's, neither of them negative", entries.size());
    const auto node = entry[0].get<std::uint64_t>();
    require(node < count, "it reads node {}, but the file has only {}", node, count);
    require(node < places.size(),
            "it reads node {}, which does not come before it: the graph has a cycle or is out of order",
            node);
    entries.push_back({.node = places[node], .output = entry[1].get<std::size_t>()});
  }
  return entries;
}

AttributeMap attributes_of(const Json& node) {
  AttributeMap attributes;
  // Operator attributes were under "param" before 0.9, then "attr" until 1.0. The first key found wins.
  for (const char* key : {"attrs", "param", "attr"}) {
    if (!node.contains(key)) continue;
    for (const auto& [name, value] : member(node, key, Json::value_t::object).items()) {
      require(value.is_primitive(), "its attribute {:?} must be a string", name);
      attributes.try_emplace(name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  for (const std::string name : {"lr_mult", "wd_mult"}) {
    if (auto old = attributes.extract(name)) attributes.try_emplace("__" + name + "__", old.mapped());
  }
  return attributes;
}

/// Upgrades a node from an old file. It may append variables to `symbol`, so the node must be added after.
void upgrade(SymbolNode& node, std::int64_t version, Symbol& symbol) {
  constexpr std::int64_t kFirstWithNegativeAxes = 905;
  if (node.op.starts_with("BatchNorm") && node.inputs.size() == 3) {
    for (const char* suffix : {"_moving_mean", "_moving_var"}) {
      node.inputs.push_back({.node = symbol.nodes.size()});
      symbol.nodes.push_back({.op = std::string(kVariable), .name = node.name + suffix});
    }
  }
  if (version < kFirstWithNegativeAxes && (node.op == "argmax" || node.op == "argmin")) {
    const auto axis = node.attributes.find("axis");
    if (axis != node.attributes.end() && axis->second == "-1") node.attributes.erase(axis);
  }
}

std::map<std::string, std::string> metadata_of(const SymbolNode& node) {
  std::map<std::string, std::string> metadata;
  const auto found = node.attributes.find(kMetadata);
  if (found == node.attributes.end()) return metadata;
  const Json object = parse(found->second);
  require(object.is_object() && std::ranges::all_of(object, &Json::is_string),
          "its {} must be a JSON object of strings", kMetadata);
  for (const auto& [key, value] : object.items()) metadata[key] = value.get<std::string>();
  return metadata;
}

Symbol symbol_of(const Json& root) {
  require(root.is_object() && root.contains("nodes"), R"(it is not an MXNet symbol, as it has no "nodes")");
  const Json& nodes = member(root, "nodes", Json::value_t::array);
  const std::int64_t version = stamp(root, "mxnet_version", kUnstampedVersion);
  Symbol symbol;
  symbol.numpy_shapes = stamp(root, "is_np_shape", 0) != 0;
  std::vector<std::size_t> places;
  for (const Json& object : nodes) {
    SymbolNode node;
    try {
      node.name = member(object, "name", Json::value_t::string).get<std::string>();
      node.op = member(object, "op", Json::value_t::string).get<std::string>();
      node.attributes = attributes_of(object);
      node.inputs = entries_of(member(object, "inputs", Json::value_t::array), places, nodes.size());
      require(!node.is_variable() || node.inputs.empty(), "it is a variable, but has inputs");
      symbol.metadata.merge(metadata_of(node));
    } catch (const Error& error) {
      throw Error(fmt::format("node {} {:?}: {}", places.size(), node.name, error.what()));
    }
    upgrade(node, version, symbol);
    places.push_back(symbol.nodes.size());
    symbol.nodes.push_back(std::move(node));
  }
  const Json& heads = member(root, "heads", Json::value_t::array);
  try {
    symbol.heads = entries_of(heads, places, nodes.size());
    require(!symbol.heads.empty(), "it is empty");
  } catch (const Error& error) {
    throw Error(fmt::format(R"("heads": {})", error.what()));
  }
  return symbol;
}

Json json_of(const std::vector<Entry>& entries) {
  Json list = Json::array();
  for (const Entry& entry : entries) list.push_back({entry.node, entry.output, 0});
  return list;
}

}  // namespace

Symbol read_symbol(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kMostBytes)
    throw_file_error(path,
                     fmt::format("it has {} bytes, and a symbol file may have {}", file.size(), kMostBytes));
  const std::string text = file.first_bytes(kMostBytes);
  try {
    return symbol_of(parse(text));
  } catch (const Error& error) {
    throw_file_error(path, error.what());
  }
}

void keep_needed_nodes(Symbol& symbol) {
  std::vector<SymbolNode> all = std::exchange(symbol.nodes, {});
  std::vector<bool> needed(all.size());
  for (const Entry& head : symbol.heads) needed[head.node] = true;
  for (std::size_t index = all.size(); index-- > 0;) {
    if (!needed[index]) continue;
    for (const Entry& input : all[index].inputs) needed[input.node] = true;
  }
  std::vector<std::size_t> places(all.size());
  std::map<std::string, std::size_t> variables;
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (!needed[index]) continue;
    SymbolNode& node = all[index];
    const std::size_t next = symbol.nodes.size();
    places[index] = node.is_variable() ? variables.try_emplace(node.name, next).first->second : next;
    if (places[index] != next) continue;
    for (Entry& input : node.inputs) input.node = places[input.node];
    symbol.nodes.push_back(std::move(node));
  }
  for (Entry& head : symbol.heads) head.node = places[head.node];
}

std::string to_json(const Symbol& symbol) {
  try {
    // Write one line per node, which keeps the file readable and its errors easy to locate.
    std::string text = "{\n  \"nodes\": [\n";
    Json variables = Json::array();
    for (std::size_t index = 0; index < symbol.nodes.size(); ++index) {
      const SymbolNode& node = symbol.nodes[index];
      if (node.is_variable()) variables.push_back(index);
      nlohmann::ordered_json object{{"op", node.op}, {"name", node.name}};
      for (const auto& [key, value] : node.attributes) object["attrs"][key] = value;
      if (index == 0 && !symbol.metadata.empty()) object["attrs"][kMetadata] = Json(symbol.metadata).dump();
      object["inputs"] = json_of(node.inputs);
      text += fmt::format("    {}{}\n", object.dump(), index + 1 < symbol.nodes.size() ? "," : "");
    }
    return text + fmt::format(
                      "  ],\n  \"arg_nodes\": {},\n  \"heads\": {},\n"
                      "  \"attrs\": {{\"mxnet_version\": [\"int\", {}]}}\n}}\n",
                      variables.dump(), json_of(symbol.heads).dump(), kWrittenVersion);
  } catch (const Json::type_error&) {
    throw Error("a name or the metadata is not UTF-8, which a symbol file must be");
  }
}

}  // namespace sluice::detail::mxnet
