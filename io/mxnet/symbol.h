// Reads and writes MXNet's symbol files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::detail::mxnet {

/// Identifies one output of a node.
struct Entry {
  std::size_t node = 0;
  std::size_t output = 0;
};

using AttributeMap = std::map<std::string, std::string, std::less<>>;

/// This operator name marks a variable: an input, a label, a parameter or a running statistic.
inline constexpr std::string_view kVariable = "null";
/// This hidden attribute of the first node holds a model's metadata as a JSON object.
inline constexpr std::string_view kMetadata = "__metadata__";

struct SymbolNode {
  std::string op;
  std::string name;
  AttributeMap attributes{};
  /// Every input refers to an earlier node.
  std::vector<Entry> inputs{};

  [[nodiscard]] bool is_variable() const { return op == kVariable; }
};

/// Holds a graph in the conventions of MXNet 1.x, whichever version wrote the file.
struct Symbol {
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;
  /// Is true if shapes follow NumPy: a scalar has no axes, and an unknown size is -1 rather than 0.
  bool numpy_shapes = false;
  std::map<std::string, std::string> metadata{};
};

/// Errors name the file, and the line or the node.
Symbol read_symbol(const std::filesystem::path& path);
/// Drops the nodes that the heads do not need, and merges variables that share a name.
void keep_needed_nodes(Symbol& symbol);
/// Serialises the symbol as JSON that MXNet 1.x can read.
std::string to_json(const Symbol& symbol);

}  // namespace sluice::detail::mxnet
